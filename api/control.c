#include "api/control.h"

#include "api/config.h"
#include "api/metadata.h"
#include "api/metrics.h"
#include "vmm/thread.h"

struct control {
	struct thread thread;
	struct monitor *monitor;
	const struct flags *flags;
	struct error err;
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

	control->result = serve(control->monitor, control->flags, &control->err);
}

static int confine(const struct monitor *monitor, enum confine_policy policy, struct error *err)
{
	return monitor->host.seccomp ? confine_thread(policy, err) : 0;
}

int control_run(struct monitor *monitor, const struct flags *flags, struct error *err)
{
	static struct control control = { .thread = { .name = "fc_api", .run = run_thread } };

	/* So far, only the command line has been read. The new thread inherits this filter. */
	if (confine(monitor, CONFINE_CONTROL_SETUP, err) < 0)
		return -1;
	if (flags->no_api)
		return serve(monitor, flags, err);
	control.monitor = monitor;
	control.flags = flags;
	/* A request need not wait for this thread to be narrower than its own, but a guest must. */
	pthread_mutex_lock(&monitor->start_gate);
	if (thread_start(&control.thread, err) < 0 ||
	    confine(monitor, CONFINE_SIGNALS, err) < 0)
		return -1;
	pthread_mutex_unlock(&monitor->start_gate);
	thread_join(&control.thread);
	*err = control.err;
	return control.result;
}
