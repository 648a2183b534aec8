#include "api/control.h"

#include "api/config.h"
#include "api/metadata.h"
#include "api/metrics.h"
#include "vmm/thread.h"

struct control {
	struct thread thread;
	struct monitor *monitor;
	const struct flags *flags;
	sem_t may_begin;
	struct error *err;
	int result;
};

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
	struct control *control = container_of(thread, struct control, thread);

	while (sem_wait(&control->may_begin) < 0)
		continue;
	if (control->result == 0)
		control->result = serve(control->monitor, control->flags, control->err);
}

static int confine(const struct monitor *monitor, enum confine_policy policy, struct error *err)
{
	return monitor->host.seccomp ? confine_thread(policy, err) : 0;
}

int control_run(struct monitor *monitor, const struct flags *flags, struct error *err)
{
	struct control control = {
		.thread = { .name = "fc_api", .run = run_thread },
		.monitor = monitor,
		.flags = flags,
		.err = err,
	};

	/* So far, only the command line has been read. The new thread inherits this filter. */
	if (confine(monitor, CONFINE_CONTROL_SETUP, err) < 0)
		return -1;
	if (flags->no_api)
		return serve(monitor, flags, err);
	sem_init(&control.may_begin, 0, 0);
	if (thread_start(&control.thread, err) < 0)
		return -1;
	control.result = confine(monitor, CONFINE_CONTROL_RUNNING, err);
	sem_post(&control.may_begin);
	thread_join(&control.thread);
	return control.result;
}
