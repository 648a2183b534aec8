#include "api/control.h"

#include "api/config.h"
#include "api/metadata.h"
#include "api/metrics.h"
#include "vmm/thread.h"

static struct {
	struct thread thread;
	sem_t may_serve;
	struct monitor *monitor;
	const struct flags *flags;
	struct error err;
	int result;
} control;

static int serve(struct monitor *monitor, const struct flags *flags, struct error *err)
{
	if (flags->metadata_file && metadata_load(monitor, flags->metadata_file, err) < 0)
		return -1;
	if (flags->config_file &&
	    (config_load(monitor, flags->config_file, err) < 0 || monitor_boot(monitor, err) < 0))
		return -1;
	loop_run(&monitor->loop);
	metrics_flush_last();
	if (!monitor->failure)
		return 0;
	*err = *monitor->failure;
	return -1;
}

static void run_thread(struct thread *thread)
{
	while (sem_wait(&control.may_serve) < 0)
		;
	control.result = serve(control.monitor, control.flags, &control.err);
}

int control_prepare(const struct flags *flags, struct error *err)
{
	control.flags = flags;
	if (flags->no_api)
		return 0;
	control.thread =
		(struct thread){ "fc_api", CONFINE_CONTROL_SETUP, !flags->no_seccomp, run_thread };
	sem_init(&control.may_serve, 0, 0);
	return thread_start(&control.thread, err);
}

int control_run(struct monitor *monitor, struct error *err)
{
	const struct flags *flags = control.flags;

	/* So far, only the command line has been read. */
	if (!flags->no_seccomp &&
	    confine_thread(flags->no_api ? CONFINE_CONTROL_SETUP : CONFINE_SIGNALS, err) < 0)
		return -1;
	if (flags->no_api)
		return serve(monitor, flags, err);
	control.monitor = monitor;
	sem_post(&control.may_serve);
	if (thread_await(&control.thread, err) < 0)
		return -1;
	thread_join(&control.thread);
	*err = control.err;
	return control.result;
}
