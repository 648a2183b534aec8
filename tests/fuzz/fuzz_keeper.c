/* The keeper's own requests to the agent. Each step is all that one connection answers. */
#include <sys/socket.h>

#include "sandbox/keeper/agent.h"
#include "tests/fuzz/fuzz.h"

static struct input script;
static int agent_fd = -1;

STAND_IN(int, jail_connect, const struct jail *jail, const char *name)
{
	struct input answer;
	int ends[2];

	close_fd(&agent_fd);
	errno = ECONNREFUSED;
	if (!take_step(&script, &answer))
		return -1;
	ck_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	agent_fd = ends[0];
	send(agent_fd, answer.data, answer.left, 0);
	shutdown(agent_fd, SHUT_WR);
	return ends[1];
}

/* Nothing has to be waited for. */
STAND_IN(int, monitor_wait, struct monitor *monitor, int fd, struct error *error)
{
	return 0;
}

STAND_IN(int, monitor_back_off, struct monitor *monitor, uint64_t *pause_ns, struct error *error)
{
	return 0;
}

STAND_IN(bool, monitor_wait_for_end, struct monitor *monitor)
{
	return true;
}

void fuzz_one(struct input in)
{
	static struct machine machine = { .spare_agent_fd = -1 };

	script = in;
	if (succeeds(agent_await(&machine, &err)) && agent_assign(&machine, "box", &err) < 0)
		assert_printable(err.message);
	agent_shut_down(&machine, 1);
	close_fd(&agent_fd);
}
