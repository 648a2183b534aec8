/*
 * Usage: egress GATEWAY_SOCKET
 *
 * Gives its network namespace a sandbox's eth0, and says "ready". Connections to published ports
 * come from the listening socket that is its standard input.
 */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/unix_socket.h"
#include "guest/egress/egress.h"

static const char *gateway_path;

static int dial_gateway(bool wide)
{
	return unix_connect(gateway_path, SOCK_NONBLOCK);
}

static void accept_host(struct watch *watch, uint32_t events)
{
	egress_serve_inbound(watch->loop, accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK));
}

int main(int argc, char **argv)
{
	static struct watch listener;
	static struct loop loop;
	struct error error;

	gateway_path = argv[1];
	signal(SIGPIPE, SIG_IGN);
	if (loop_init(&loop, &error) < 0 || egress_start(&loop, dial_gateway, &error) < 0)
		errx(EXIT_FAILURE, "%s", error.message);
	if (watch_start(&listener, &loop, STDIN_FILENO, EPOLLIN, accept_host) < 0 ||
	    fd_write_all(STDOUT_FILENO, "ready\n", 6) < 0)
		err(EXIT_FAILURE, "cannot use the standard streams");
	loop_run(&loop);
	return EXIT_SUCCESS;
}
