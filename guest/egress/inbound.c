/* Connections from the host to a published port. */
#include <endian.h>
#include <netinet/tcp.h>

#include "base/ip_address.h"
#include "base/pump.h"
#include "guest/egress/egress.h"
#include "guest/egress/link.h"
#include "guest/egress/protocol.h"

/* A server that listens on "localhost" may have either. A container's port is on eth0. */
static const char *const addresses[] = { "127.0.0.1", "::1", LINK_GUEST_V4 };

struct inbound {
	struct loop *loop;
	int host_fd, server_fd;
	struct watch watch;
	struct egress_request request;
	size_t request_length;
	size_t addresses_tried;
	struct pump pump;
};

static void release(struct inbound *inbound)
{
	watch_stop(&inbound->watch);
	close_fd(&inbound->host_fd);
	close_fd(&inbound->server_fd);
	free(inbound);
}

static void on_closed(struct pump *pump)
{
	free(container_of(pump, struct inbound, pump));
}

static watch_handler on_connect;

static int start_attempt(struct inbound *inbound, const char *text)
{
	union ip_socket_address server;
	struct in6_addr address;

	if (!ip_parse(text, &address))
		return -1;

	socklen_t length = ip_to_socket_address(&address, le16toh(inbound->request.port), &server);
	AUTO_CLOSE int fd =
		socket(server.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ true }, sizeof(int)) < 0 ||
	    (connect(fd, &server.any, length) < 0 && errno != EINPROGRESS) ||
	    watch_start(&inbound->watch, inbound->loop, fd, EPOLLOUT, on_connect) < 0)
		return -1;
	inbound->server_fd = take_fd(&fd);
	return 0;
}

static void try_next_address(struct inbound *inbound)
{
	watch_stop(&inbound->watch);
	close_fd(&inbound->server_fd);
	while (inbound->addresses_tried < ARRAY_SIZE(addresses))
		if (start_attempt(inbound, addresses[inbound->addresses_tried++]) == 0)
			return;
	release(inbound);
}

static void on_connect(struct watch *watch, uint32_t events)
{
	struct inbound *inbound = container_of(watch, struct inbound, watch);

	watch_stop(watch);
	if (events & EPOLLERR)
		try_next_address(inbound);
	else if (pump_start(&inbound->pump, inbound->loop, inbound->host_fd, inbound->server_fd,
			    NULL, on_closed) < 0)
		release(inbound);
}

static void serve_request(struct inbound *inbound)
{
	if (le16toh(inbound->request.version) == EGRESS_VERSION)
		try_next_address(inbound);
	else
		release(inbound);
}

static void on_request_bytes(struct watch *watch, uint32_t events)
{
	struct inbound *inbound = container_of(watch, struct inbound, watch);
	size_t missing = sizeof(inbound->request) - inbound->request_length;
	ssize_t count =
		read(watch->fd, (char *)&inbound->request + inbound->request_length, missing);

	if (count == (ssize_t)missing)
		serve_request(inbound);
	else if (count > 0)
		inbound->request_length += count;
	else if (count == 0 || errno != EAGAIN)
		release(inbound);
}

void egress_serve_inbound(struct loop *loop, int fd)
{
	struct inbound *inbound = malloc(sizeof(*inbound));

	if (!inbound) {
		close(fd);
		return;
	}
	*inbound = (struct inbound){ .loop = loop, .host_fd = fd, .server_fd = -1 };
	if (watch_start(&inbound->watch, loop, fd, EPOLLIN, on_request_bytes) < 0)
		release(inbound);
}
