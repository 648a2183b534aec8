#include "sandbox/keeper/monitor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "sandbox/keeper/starter.h"

#define PAUSE_MIN_NS (100 * NS_PER_US)
#define PAUSE_MAX_NS (20 * NS_PER_MS)
#define PIPEFUL_READS 16
#define STRAY_TRIES 100

void monitor_kill(struct monitor *monitor)
{
	if (monitor->pid)
		starter_kill(monitor->pid);
	jail_remove(&monitor->jail);
}

static void reap(struct monitor *monitor)
{
	if (!monitor->pid)
		return;
	starter_kill(monitor->pid);
	waitpid(monitor->pid, &monitor->status, 0);
	monitor->pid = 0;
}

/* False if there was nothing to read. The console ends when the monitor does. */
static bool read_console(struct monitor *monitor)
{
	char data[4096];
	ssize_t count = read(monitor->console_fd, data, sizeof(data));

	if (count > 0)
		console_add(&monitor->console, data, (size_t)count);
	if (count == 0) {
		console_add(&monitor->console, "\n", 1);
		watch_stop(&monitor->console_watch);
		close_fd(&monitor->console_fd);
		reap(monitor);
	}
	return count > 0;
}

void monitor_catch_up(struct monitor *monitor)
{
	for (int reads = 0; reads < PIPEFUL_READS && read_console(monitor); reads++)
		;
}

static void console_ready(struct watch *watch, uint32_t events)
{
	read_console(container_of(watch, struct monitor, console_watch));
}

/* Returns 0 if the descriptor is readable, or if it is `until_ns`. */
static int wait_until(struct monitor *monitor, int fd, uint64_t until_ns, struct error *err)
{
	for (;;) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
		uint64_t wait_ns = MIN(until_ns, monitor->deadline_ns) - now_ns;
		struct timespec wait = { (time_t)(wait_ns / NS_PER_S), (long)(wait_ns % NS_PER_S) };
		struct pollfd fds[] = { { monitor->interrupt_fd, POLLIN },
					{ monitor->console_fd, POLLIN },
					{ fd, POLLIN },
					{ monitor->background->epoll_fd, POLLIN } };

		if (monitor_has_ended(monitor))
			return error_set(err, "the monitor has ended");
		if (now_ns >= monitor->deadline_ns) {
			errno = ETIMEDOUT;
			return error_errno(err, "the monitor does not answer");
		}
		if (now_ns >= until_ns)
			return 0;
		if (ppoll(fds, ARRAY_SIZE(fds), &wait, NULL) < 0 && errno != EINTR)
			return error_errno(err, "cannot wait for the monitor");
		if (fds[0].revents) {
			errno = EINTR;
			return error_errno(err, "stopped waiting for the monitor");
		}
		if (fds[2].revents)
			return 0;
		if (fds[1].revents)
			read_console(monitor);
		if (fds[3].revents)
			loop_run_once(monitor->background, 0);
	}
}

void monitor_set_timeout(struct monitor *monitor, uint64_t timeout_ms)
{
	uint64_t *deadline_ns = &monitor->deadline_ns;

	if (!checked_mul(timeout_ms, NS_PER_MS, deadline_ns) ||
	    !checked_add(*deadline_ns, clock_ns(CLOCK_MONOTONIC), deadline_ns))
		*deadline_ns = UINT64_MAX;
}

void monitor_heed(struct monitor *monitor, const sigset_t *interrupts)
{
	if (monitor->interrupt_fd >= 0)
		signalfd(monitor->interrupt_fd, interrupts, 0);
}

int monitor_wait(struct monitor *monitor, int fd, struct error *err)
{
	return wait_until(monitor, fd, UINT64_MAX, err);
}

int monitor_back_off(struct monitor *monitor, uint64_t *pause_ns, struct error *err)
{
	*pause_ns = MIN(*pause_ns + *pause_ns / 8 + PAUSE_MIN_NS, PAUSE_MAX_NS);
	return wait_until(monitor, -1, clock_ns(CLOCK_MONOTONIC) + *pause_ns, err);
}

bool monitor_wait_for_end(struct monitor *monitor)
{
	struct error ignored;

	return monitor_wait(monitor, -1, &ignored) < 0 && monitor_has_ended(monitor);
}

static int run_jailer(struct monitor *monitor, enum starter_job job, struct error *err)
{
	int ends[2], status;

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_errno(err, "cannot create a pipe");
	monitor->console_fd = ends[0];

	AUTO_CLOSE int writer = ends[1];
	pid_t pid = starter_order(job, !!monitor->jail.uid,
				  (struct child_streams){ -1, writer, writer }, err);

	if (pid < 0)
		return -1;
	if (waitpid(pid, &status, 0) < 0)
		return error_errno(err, "cannot wait for the jailer");
	if (!status)
		return 0;
	if (WIFSIGNALED(status))
		return error_set(err, "the jailer was killed by signal %d (%s)", WTERMSIG(status),
				 strsignal(WTERMSIG(status)));
	monitor_catch_up(monitor);
	return error_set(err, "cannot jail the monitor ('hutch doctor' may say why): %s",
			 monitor->console.last_line[0] ? monitor->console.last_line :
							 "the jailer ended with no message");
}

/* Only a child's pid is believed, as it is going to be killed. */
static int adopt_monitor(struct monitor *monitor, const char *program, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	char name[PATH_MAX];
	siginfo_t info;
	uint64_t pid;

	text_format(name, sizeof(name), "%s.pid", program);
	if (file_read(monitor->jail.root_fd, name, KIB, &text) < 0 && errno != ENOENT)
		return error_errno(err, "cannot read the jail's %s", name);
	if (!text.length)
		return error_set(err, "the monitor was killed before it had started");
	if (!text_to_u64((char *)text.data, INT_MAX, &pid) ||
	    waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0)
		return error_set(err, "the jail's %s does not name the monitor", name);
	monitor->pid = (pid_t)pid;
	return 0;
}

/* A start that failed may still have made a monitor. Until that ends, it keeps the console open. */
static int adopt_any_stray(struct monitor *monitor, const char *program)
{
	const struct timespec pause = { .tv_nsec = PAUSE_MAX_NS };
	struct error ignored;

	for (int tries = 0; tries < STRAY_TRIES && monitor->console_fd >= 0; tries++) {
		if (adopt_monitor(monitor, program, &ignored) == 0)
			break;
		ppoll(&(struct pollfd){ monitor->console_fd, POLLIN }, 1, &pause, NULL);
		monitor_catch_up(monitor);
	}
	return -1;
}

void monitor_init(struct monitor *monitor, const sigset_t *interrupts, struct loop *background)
{
	*monitor = (struct monitor){ .interrupts = interrupts,
				     .background = background,
				     .interrupt_fd = -1,
				     .console_fd = -1 };
}

int monitor_start(struct monitor *monitor, struct loop *loop, const char *program,
		  bool will_restore, struct error *err)
{
	monitor->interrupt_fd = signalfd(-1, monitor->interrupts, SFD_CLOEXEC);
	if (monitor->interrupt_fd < 0)
		return error_errno(err, "cannot watch for signals");
	if (run_jailer(monitor, will_restore ? STARTER_RESTORE : STARTER_BOOT, err) < 0 ||
	    adopt_monitor(monitor, program, err) < 0)
		return adopt_any_stray(monitor, program);
	if (watch_start(&monitor->console_watch, loop, monitor->console_fd, EPOLLIN,
			console_ready) < 0)
		return error_errno(err, "cannot watch the monitor's console");
	return 0;
}

void monitor_destroy(struct monitor *monitor)
{
	reap(monitor);
	watch_stop(&monitor->console_watch);
	close_fd(&monitor->console_fd);
	close_fd(&monitor->interrupt_fd);
	jail_remove(&monitor->jail);
	monitor_init(monitor, monitor->interrupts, monitor->background);
}
