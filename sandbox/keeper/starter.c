#include "sandbox/keeper/starter.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/unix_socket.h"
#include "sandbox/control.h"
#include "sandbox/keeper/cgroup.h"
#include "sandbox/keeper/jobs.h"

#define KEEPER_FD (STDERR_FILENO + 1)
#define STREAM_COUNT 3
#define KILL_TRIES 5
#define KILL_PAUSE_NS (20 * NS_PER_MS)

struct order {
	uint32_t job, number;
	int streams[STREAM_COUNT]; /* each that is not negative has a descriptor attached */
};

struct outcome {
	int result;
	pid_t pid;
	struct error err;
};

static struct {
	pid_t pid;
	struct watch socket;
} starter;

/* Puts this process's descriptors in place of the keeper's, or -1 for one that did not arrive. */
static bool receive_order(struct order *order, bool *is_whole)
{
	int fds[STREAM_COUNT], *next = fds;

	if (unix_receive_fds(KEEPER_FD, order, sizeof(*order), fds, STREAM_COUNT) != sizeof(*order))
		return false;
	*is_whole = true;
	ARRAY_FOR_EACH(stream, order->streams) {
		if (*stream < 0)
			continue;
		*stream = *next++;
		*is_whole &= *stream >= 0;
	}
	return true;
}

static void serve(const struct machine *machine, pid_t keeper)
{
	struct order order;
	bool is_whole;

	while (receive_order(&order, &is_whole)) {
		struct job job = { machine,
				   keeper,
				   order.job,
				   order.number,
				   { order.streams[0], order.streams[1], order.streams[2] } };
		struct outcome outcome = { 0 };

		outcome.result =
			is_whole ? job_do(&job, &outcome.err) :
				   error_set(&outcome.err,
					     "the keeper's starter has no descriptor to spare");
		outcome.pid = job.pid;
		close_range(KEEPER_FD + 1, ~0U, 0);
		send(KEEPER_FD, &outcome, sizeof(outcome), MSG_NOSIGNAL);
	}
}

/* It holds none of the keeper's locks and sockets, so nobody who waits for those waits for it. */
static _Noreturn void starter_main(const struct machine *machine, pid_t keeper, int fd)
{
	prctl(PR_SET_NAME, "hutch-starter");
	if (dup2(fd, KEEPER_FD) == KEEPER_FD && fcntl(KEEPER_FD, F_SETFD, FD_CLOEXEC) == 0 &&
	    close_range(KEEPER_FD + 1, ~0U, 0) == 0)
		serve(machine, keeper);
	if (machine->sandbox->is_transient)
		cgroup_sweep(machine->cgroup);
	cgroup_remove(machine->cgroup);
	_exit(EXIT_SUCCESS);
}

static _Noreturn void on_death(struct watch *watch, uint32_t events)
{
	_exit(EXIT_FAILURE);
}

int starter_launch(const struct machine *machine, struct error *err)
{
	pid_t keeper = getpid(), pid = -1;
	int ends[2] = { -1, -1 };

	if (control_pair(ends) == 0 &&
	    watch_start(&starter.socket, machine->loop, ends[0], EPOLLIN, on_death) == 0)
		pid = fork();
	if (pid == 0)
		starter_main(machine, keeper, ends[1]);
	close_fd(&ends[1]);
	if (pid > 0) {
		starter.pid = pid;
		return 0;
	}
	error_format(err, ERROR_WITH_ERRNO, "cannot start the keeper's starter");
	watch_stop(&starter.socket);
	close_fd(&ends[0]);
	cgroup_remove(machine->cgroup);
	return -1;
}

pid_t starter_order(enum starter_job job, uint32_t number, struct child_streams streams,
		    struct error *err)
{
	struct order order = { job, number, { streams.input, streams.output, streams.error } };
	struct outcome outcome;
	int fd = starter.socket.fd;

	if (unix_send_fds(fd, &order, sizeof(order), order.streams, STREAM_COUNT) < 0)
		return errno == EPIPE ? error_set(err, "the keeper's starter has ended") :
					error_errno(err, "cannot ask the keeper's starter");
	if (read(fd, &outcome, sizeof(outcome)) != sizeof(outcome))
		on_death(&starter.socket, EPOLLHUP);
	if (outcome.result == 0)
		return outcome.pid;
	if (outcome.pid > 0)
		waitpid(outcome.pid, NULL, 0);
	*err = outcome.err;
	return -1;
}

/* The starter may be short of memory or descriptors. Exiting is the only other way to end one. */
void starter_kill(pid_t child)
{
	struct error ignored;

	for (int tries = 0; tries < KILL_TRIES; tries++) {
		if (starter_order(STARTER_KILL, (uint32_t)child, STARTER_NO_STREAMS, &ignored) == 0)
			return;
		ppoll(NULL, 0, &(struct timespec){ .tv_nsec = KILL_PAUSE_NS }, NULL);
	}
	_exit(EXIT_FAILURE);
}

void starter_dismiss(void)
{
	if (!starter.pid)
		return;
	watch_stop(&starter.socket);
	close(starter.socket.fd);
	waitpid(starter.pid, NULL, 0);
	starter.pid = 0;
}
