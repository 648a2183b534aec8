/* The agent, on the listening socket that is its standard input. */
#include <err.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "base/unix_socket.h"
#include "guest/agent.h"
#include "guest/copy.h"
#include "guest/host_link.h"
#include "guest/mounts.h"

/* Only those that leave the machine alone, given a mount namespace. */
static const struct request_kind requests[] = {
	{ AGENT_COPY_IN, "COPY_IN", copy_in_serve },
	{ AGENT_COPY_OUT, "COPY_OUT", copy_out_serve },
	{ AGENT_MOUNTS, "MOUNTS", mounts_serve },
	{ 0 },
};

static struct agent agent;

/* The host's ports are sockets in the working directory, as the monitor has them. */
int host_link_dial(uint32_t port, int flags, uint64_t window)
{
	char path[32];

	text_format(path, sizeof(path), "vsock_%u", port);
	return unix_connect(path, 0);
}

static void accept_host(struct watch *watch, uint32_t events)
{
	struct error error;

	if (agent_serve(&agent, accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC), &error) < 0)
		errx(EXIT_FAILURE, "%s", error.message);
}

int main(void)
{
	static struct watch listener;
	static struct loop loop;
	struct error error;

	if (loop_init(&loop, &error) < 0 || agent_init(&agent, &loop, requests, &error) < 0)
		errx(EXIT_FAILURE, "%s", error.message);
	if (watch_start(&listener, &loop, STDIN_FILENO, EPOLLIN, accept_host) < 0)
		err(EXIT_FAILURE, "cannot watch standard input");
	loop_run(&loop);
	return EXIT_SUCCESS;
}
