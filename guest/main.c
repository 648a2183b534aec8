/* hutch-init: the guest's PID 1. It prepares the system, then serves the host over vsock. */
#include <signal.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "base/cleanup.h"
#include "base/options.h"
#include "guest/agent.h"
#include "guest/assign.h"
#include "guest/cgroup.h"
#include "guest/copy.h"
#include "guest/diff.h"
#include "guest/egress/egress.h"
#include "guest/host_link.h"
#include "guest/keyboard.h"
#include "guest/mounts.h"
#include "guest/preload.h"
#include "guest/protocol.h"
#include "guest/root.h"
#include "guest/shutdown.h"
#include "guest/system.h"
#include "guest/trace/trace.h"
#include "guest/wall_clock.h"

struct settings {
	uint64_t port;
	const char *image;
	const char *disk;
	bool egress;
	bool trace;
	bool boot_timer;
	bool help;
};

struct init {
	struct loop loop;
	struct agent agent;
	struct listener listener;
	struct watch signals;
	struct wall_clock wall_clock;
	struct keyboard keyboard;
};

static const struct option_spec options[] = {
	{ "port", "N", option_u64, offsetof(struct settings, port),
	  "the vsock port to listen on (1024)" },
	{ "image", "DEVICE", option_string, offsetof(struct settings, image),
	  "from an initramfs: the squashfs to use as the root" },
	{ "disk", "DEVICE", option_string, offsetof(struct settings, disk),
	  "the ext4 that takes the changes to that image" },
	{ "egress", NULL, option_switch, offsetof(struct settings, egress),
	  "make an eth0 whose connections go to the host's gateway" },
	{ "trace", NULL, option_switch, offsetof(struct settings, trace),
	  "have the kernel note every process, for the host to ask for" },
	{ "boot-timer", NULL, option_switch, offsetof(struct settings, boot_timer),
	  "write to the monitor's boot timer first" },
	{ "help", NULL, option_switch, offsetof(struct settings, help), "print this",
	  OPTION_OVERRIDES, 'h' },
	{ 0 },
};

static const struct request_kind requests[] = {
	{ AGENT_ASSIGN, "ASSIGN", assign_serve },
	{ AGENT_SHUT_DOWN, "SHUT_DOWN", shutdown_serve },
	{ AGENT_PRELOAD, "PRELOAD", preload_serve },
	{ AGENT_COPY_IN, "COPY_IN", copy_in_serve },
	{ AGENT_COPY_OUT, "COPY_OUT", copy_out_serve },
	{ AGENT_MOUNTS, "MOUNTS", mounts_serve },
	{ AGENT_TRACE, "TRACE", trace_serve },
	{ AGENT_DIFF, "DIFF", diff_serve },
	{ 0 },
};

static void accept_host(struct listener *listener)
{
	struct init *init = container_of(listener, struct init, listener);
	int fd = host_link_accept(listener, 0);
	struct error err;

	if (fd < 0)
		return;
	wall_clock_catch_up(&init->wall_clock);
	if (agent_serve(&init->agent, fd, &err) < 0)
		system_warn(&err);
}

static void restart(struct loop *loop)
{
	shutdown_begin(loop, RB_AUTOBOOT);
}

/* These are the signals of busybox's reboot, halt and poweroff, and the kernel's Ctrl-Alt-Del. */
static void shut_down(struct watch *watch, uint32_t events)
{
	struct signalfd_siginfo info;

	if (read(watch->fd, &info, sizeof(info)) <= 0)
		return;
	if (info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT)
		restart(watch->loop);
	else
		shutdown_begin(watch->loop, RB_POWER_OFF);
}

static int watch_for_shutdown(struct init *init, struct error *err)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGUSR2);

	AUTO_CLOSE int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);

	if (fd < 0 || sigprocmask(SIG_BLOCK, &signals, NULL) < 0 ||
	    watch_start(&init->signals, &init->loop, fd, EPOLLIN, shut_down) < 0)
		return error_errno(err, "cannot watch for requests to shut down");
	take_fd(&fd);
	reboot(RB_DISABLE_CAD);
	keyboard_watch(&init->keyboard, &init->loop, restart);
	return 0;
}

static int parse_arguments(int argc, char **argv, struct settings *settings, struct error *err)
{
	/* The kernel puts the words of its command line that it does not know, if any, first. */
	while (argc > 1 && argv[1][0] != '-') {
		argc--;
		argv++;
	}

	int first_operand = options_parse(options, argc, argv, settings, err);

	if (first_operand < 0)
		return -1;
	if (first_operand < argc)
		return error_set(err, "unexpected argument %s", argv[first_operand]);
	if (settings->port >= VMADDR_PORT_ANY)
		return error_set(err, "--port must be below %u", VMADDR_PORT_ANY);
	if (!settings->image != !settings->disk)
		return error_set(err, "--image and --disk go together");
	return 0;
}

static int prepare_machine(const struct settings *settings, struct error *err)
{
	if ((settings->image && system_mount_devices(err) < 0) ||
	    (settings->boot_timer && system_write_boot_timer(err) < 0) ||
	    (settings->image && root_assemble(settings->image, settings->disk, err) < 0))
		return -1;
	system_prepare();
	assign_prepare();
	if (settings->image && cgroup_limit_commands(err) < 0)
		system_warn(err);
	return 0;
}

static int run(int argc, char **argv, struct error *err)
{
	struct settings settings = { .port = AGENT_VSOCK_PORT };
	static struct init init;

	if (parse_arguments(argc, argv, &settings, err) < 0)
		return -1;
	if (settings.help) {
		puts("Usage, on a guest kernel's command line: init=PATH [-- OPTIONS]\n");
		options_print_help(options, stdout);
		return 0;
	}
	if (getpid() != 1)
		return error_set(err, "this is a guest's init, and runs only as PID 1");
	if (prepare_machine(&settings, err) < 0 || loop_init(&init.loop, err) < 0 ||
	    host_link_listen(&init.listener, &init.loop, (uint32_t)settings.port, accept_host,
			     err) < 0 ||
	    agent_init(&init.agent, &init.loop, requests, err) < 0 ||
	    watch_for_shutdown(&init, err) < 0)
		return -1;
	if (settings.egress && egress_start_on_vsock(&init.loop, err) < 0)
		system_warn(err);
	if (settings.trace)
		trace_prepare(&init.loop);
	wall_clock_start(&init.wall_clock, &init.loop);
	loop_run(&init.loop);
	return 0;
}

int main(int argc, char **argv)
{
	struct error err;

	if (run(argc, argv, &err) == 0)
		return EXIT_SUCCESS;
	system_warn(&err);
	return EXIT_FAILURE;
}
