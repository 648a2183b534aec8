#include "sandbox/sandbox.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/checked.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "guest/protocol.h"
#include "sandbox/host.h"
#include "sandbox/rest.h"
#include "sandbox/units.h"

/* In the jail. */
#define KERNEL_PATH "/vmlinux"
#define ROOT_IMAGE_PATH "/rootfs.img"
#define VSOCK_SOCKET "vsock"

#define GUEST_CID 3
#define CONNECT_REPLY_MAX 32

/* Far more than hardware needs, as the lab is fifty times slower. */
#define BOOT_TIMEOUT_MS 60000
#define BOOT_TIMEOUT_PER_CPU_OR_GIB_MS 5000
/* Between a connection's end and that of the monitor which was its cause. */
#define DEATH_TIMEOUT_MS 1000

/* A panic resets the machine at once, which ends the monitor. Only errors reach the console. */
#define GUEST_ARGUMENTS "quiet panic=-1 rootfstype=squashfs init=/sbin/hutch-init swiotlb=noforce"

static void set_deadline(struct sandbox *sandbox, uint64_t timeout_ms)
{
	uint64_t *deadline_ns = &sandbox->monitor.deadline_ns;

	if (!checked_mul(timeout_ms, NS_PER_MS, deadline_ns) ||
	    !checked_add(*deadline_ns, clock_ns(CLOCK_MONOTONIC), deadline_ns))
		*deadline_ns = UINT64_MAX;
}

static int choose_boot_timeout(struct sandbox *sandbox, struct error *err)
{
	const char *chosen = getenv("HUTCH_BOOT_TIMEOUT");
	uint64_t size = sandbox->spec.cpus - 1 + sandbox->spec.memory_mib / KIB;

	sandbox->boot_timeout_ms = BOOT_TIMEOUT_MS + size * BOOT_TIMEOUT_PER_CPU_OR_GIB_MS;
	if (chosen && *chosen && units_time_ms(&sandbox->boot_timeout_ms, chosen, err) < 0)
		return error_prefix(err, "HUTCH_BOOT_TIMEOUT");
	return 0;
}

static int configure_and_start(struct sandbox *sandbox, struct error *err)
{
	json_int_t cpus = sandbox->spec.cpus, memory_mib = sandbox->spec.memory_mib;
	const struct rest_put steps[] = {
		{ "/machine-config",
		  json_pack("{s:I, s:I}", "vcpu_count", cpus, "mem_size_mib", memory_mib) },
		{ "/boot-source",
		  json_pack("{s:s, s:s+}", "kernel_image_path", KERNEL_PATH, "boot_args",
			    GUEST_ARGUMENTS " ", host_guest_arguments) },
		{ "/drives/root",
		  json_pack("{s:s, s:s, s:b, s:b}", "drive_id", "root", "path_on_host",
			    ROOT_IMAGE_PATH, "is_root_device", true, "is_read_only", true) },
		{ "/vsock",
		  json_pack("{s:i, s:s}", "guest_cid", GUEST_CID, "uds_path", "/" VSOCK_SOCKET) },
		{ "/actions", json_pack("{s:s}", "action_type", "InstanceStart") },
	};

	return rest_put_all(&sandbox->monitor, steps, ARRAY_SIZE(steps), err);
}

/* Returns 1 if the guest has accepted, or 0 if nothing listens yet. */
static int ask_for_agent(struct monitor *monitor, int fd, struct error *err)
{
	char line[CONNECT_REPLY_MAX + 1];

	text_format(line, sizeof(line), "CONNECT %d\n", AGENT_VSOCK_PORT);
	if (send(fd, line, strlen(line), MSG_NOSIGNAL) < 0)
		return 0;
	/* A byte at a time, since the agent's first frame follows. */
	for (size_t length = 0; length < CONNECT_REPLY_MAX; length++) {
		if (monitor_wait(monitor, fd, err) < 0)
			return -1;
		if (read(fd, &line[length], 1) <= 0)
			return 0;
		line[length + 1] = '\0';
		if (line[length] == '\n' && text_after(line, "OK "))
			return 1;
	}
	return error_set(err, "the monitor's answer to CONNECT makes no sense");
}

/* The first try waits in the monitor until the guest's driver is up, shortly before init runs. */
static int dial_agent(struct monitor *monitor, struct error *err)
{
	uint64_t pause_ns = 0;

	for (;;) {
		AUTO_CLOSE int fd = jail_connect(monitor->root_fd, VSOCK_SOCKET);
		int accepted = fd < 0 ? error_errno(err, "cannot connect to the guest's vsock") :
					ask_for_agent(monitor, fd, err);

		if (accepted)
			return accepted < 0 ? -1 : take_fd(&fd);
		if (monitor_back_off(monitor, &pause_ns, err) < 0)
			return -1;
	}
}

static void quote(struct error *err, const char *label, const char *line)
{
	if (*line)
		text_append(err->message, sizeof(err->message), " (%s%s)", label, line);
}

static void explain_end(const struct sandbox *sandbox, struct error *err)
{
	const struct console *console = &sandbox->monitor.console;
	int status = sandbox->monitor.status;

	if (console->panic[0] && console->short_of_memory) {
		error_format(err, ERROR_PLAIN,
			     "the guest ran out of memory: raise --memory from %" PRIu64 "M",
			     sandbox->spec.memory_mib);
		quote(err, "its kernel panicked: ", console->panic);
	} else if (console->panic[0]) {
		error_format(err, ERROR_PLAIN, "the guest's kernel panicked: %s", console->panic);
		quote(err, "", console->complaint);
	} else if (WIFSIGNALED(status)) {
		error_format(err, ERROR_PLAIN, "the monitor was killed by signal %d (%s)",
			     WTERMSIG(status), strsignal(WTERMSIG(status)));
	} else if (status) {
		error_format(err, ERROR_PLAIN, "the monitor ended with code %d",
			     WEXITSTATUS(status));
		quote(err, "its last words: ", console->last_line);
	} else {
		error_format(err, ERROR_PLAIN, "the guest shut down before the command ended");
	}
}

void sandbox_explain_loss(struct sandbox *sandbox, struct error *err)
{
	struct error ignored;

	set_deadline(sandbox, DEATH_TIMEOUT_MS);
	if (monitor_wait(&sandbox->monitor, -1, &ignored) < 0 &&
	    monitor_has_ended(&sandbox->monitor))
		explain_end(sandbox, err);
}

static void explain_failed_boot(struct sandbox *sandbox, struct error *err)
{
	const struct console *console = &sandbox->monitor.console;

	if (err->code != ETIMEDOUT) {
		sandbox_explain_loss(sandbox, err);
		return;
	}
	error_format(err, ERROR_PLAIN,
		     "the guest did not boot within %g s: on a slow host, set HUTCH_BOOT_TIMEOUT",
		     (double)sandbox->boot_timeout_ms / 1000);
	quote(err,
	      "its console's last line: ", console->panic[0] ? console->panic : console->last_line);
}

int sandbox_boot(struct sandbox *sandbox, const struct sandbox_spec *spec, struct loop *loop,
		 const sigset_t *interrupts, struct error *err)
{
	struct installation installation;
	const struct monitor_file files[] = {
		{ installation.kernel, KERNEL_PATH },
		{ installation.root_image, ROOT_IMAGE_PATH },
		{ 0 },
	};
	int fd;

	*sandbox = (struct sandbox){ .spec = *spec };
	monitor_init(&sandbox->monitor, interrupts);
	if (choose_boot_timeout(sandbox, err) < 0 ||
	    paths_find_installation(&installation, err) < 0)
		return -1;
	set_deadline(sandbox, sandbox->boot_timeout_ms);
	if (monitor_start(&sandbox->monitor, loop, &installation, files, err) < 0)
		return -1;
	if (monitor_wait_for_api(&sandbox->monitor, err) == 0 &&
	    configure_and_start(sandbox, err) == 0 &&
	    (fd = dial_agent(&sandbox->monitor, err)) >= 0)
		return fd;
	explain_failed_boot(sandbox, err);
	return -1;
}

void sandbox_destroy(struct sandbox *sandbox)
{
	monitor_destroy(&sandbox->monitor);
}
