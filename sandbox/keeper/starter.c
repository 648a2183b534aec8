#include "sandbox/keeper/starter.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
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

union attachments {
	struct cmsghdr header;
	char space[CMSG_SPACE(STREAM_COUNT * sizeof(int))];
};

static struct {
	pid_t pid;
	struct watch socket;
} starter;

/* Puts this process's descriptors in place of the keeper's, or -1 for one that did not arrive. */
static bool receive_order(struct order *order, bool *is_whole)
{
	union attachments attached = { 0 };
	struct msghdr packet = { .msg_iov = &(struct iovec){ order, sizeof(*order) },
				 .msg_iovlen = 1,
				 .msg_control = &attached,
				 .msg_controllen = sizeof(attached) };

	if (recvmsg(KEEPER_FD, &packet, MSG_CMSG_CLOEXEC) != sizeof(*order))
		return false;

	size_t taken = 0, length = MAX(attached.header.cmsg_len, CMSG_LEN(0)) - CMSG_LEN(0);
	int fds[STREAM_COUNT] = { -1, -1, -1 };

	memcpy(fds, CMSG_DATA(&attached.header), MIN(length, sizeof(fds)));
	ARRAY_FOR_EACH(stream, order->streams)
		*stream = *stream < 0 ? -1 : fds[taken++];
	*is_whole = !(packet.msg_flags & MSG_CTRUNC);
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

static int send_order(struct order *order)
{
	union attachments attached = { .header = { CMSG_LEN(0), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr packet = { .msg_iov = &(struct iovec){ order, sizeof(*order) },
				 .msg_iovlen = 1,
				 .msg_control = &attached };

	ARRAY_FOR_EACH(stream, order->streams) {
		if (*stream < 0)
			continue;
		memcpy(attached.space + attached.header.cmsg_len, stream, sizeof(*stream));
		attached.header.cmsg_len += sizeof(*stream);
	}
	packet.msg_controllen = attached.header.cmsg_len;
	return sendmsg(starter.socket.fd, &packet, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

pid_t starter_order(enum starter_job job, uint32_t number, struct child_streams streams,
		    struct error *err)
{
	struct order order = { job, number, { streams.input, streams.output, streams.error } };
	struct outcome outcome;

	if (send_order(&order) < 0)
		return error_errno(err, "cannot ask the keeper's starter");
	if (read(starter.socket.fd, &outcome, sizeof(outcome)) != sizeof(outcome))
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
