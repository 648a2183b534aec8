#include "api/monitor.h"

#include <unistd.h>

#include "api/console.h"
#include "api/metrics.h"

static void fail(struct monitor *monitor, const char *message)
{
	static struct error failure;

	error_set(&failure, "%s", message);
	monitor->failure = &failure;
	loop_quit(&monitor->loop);
}

static void machine_lost(void)
{
	console_close();
	_exit(EXIT_FAILURE);
}

static void machine_ended(struct vm_host *host, enum vm_end end)
{
	struct monitor *monitor = container_of(host, struct monitor, host);

	if (end == VM_END_FAULT)
		fail(monitor, "the guest has crashed");
	else
		loop_quit(&monitor->loop);
}

int monitor_init(struct monitor *monitor, struct error *err)
{
	monitor->host.control_loop = &monitor->loop;
	monitor->host.console_in_fd = console_has_input() ? STDIN_FILENO : -1;
	monitor->host.console_out_fd = STDOUT_FILENO;
	monitor->host.ended = machine_ended;
	monitor->host.lost = machine_lost;
	spec_init(&monitor->spec);
	return loop_init(&monitor->loop, err);
}

int monitor_check_phase(const struct monitor *monitor, enum monitor_phase phase, struct error *err)
{
	if (phase == ANY_TIME || (phase == AFTER_BOOT) == (monitor->vm != NULL))
		return 0;
	return error_set(err, "The requested operation is not supported %s starting the microVM.%s",
			 monitor->vm ? "after" : "before",
			 phase == BEFORE_BOOT_OR_BY_PCI ?
				 " PCI is not enabled, and hot-plug is not supported yet." :
				 "");
}

static void prepare_start(struct monitor *monitor)
{
	if (monitor->host.console_in_fd >= 0)
		console_take_input();
}

int monitor_boot(struct monitor *monitor, struct error *err)
{
	if (monitor_check_phase(monitor, BEFORE_BOOT, err) < 0)
		return -1;
	prepare_start(monitor);
	monitor->vm = vm_boot(&monitor->spec, &monitor->host, err);
	if (!monitor->vm) {
		console_return_input();
		return -1;
	}
	metrics_start();
	return 0;
}

int monitor_restore(struct monitor *monitor, const struct snapshot_source *source,
		    struct error *err)
{
	if (monitor->is_configured)
		return error_set(err, "Loading a microVM snapshot not allowed after configuring "
				      "boot-specific resources.");
	prepare_start(monitor);
	monitor->vm = snapshot_load(&monitor->spec, &monitor->host, source, err);
	if (monitor->vm)
		return 0;
	/* Requests that are pipelined behind this one must not find half a machine to load into. */
	monitor->is_configured = true;
	fail(monitor, err->message);
	return -1;
}
