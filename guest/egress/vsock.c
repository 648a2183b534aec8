/* Joins the guest's network to the host, over vsock. egress.h declares it. */
#include <fcntl.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "base/fd.h"
#include "base/listener.h"
#include "guest/egress/egress.h"
#include "guest/egress/link.h"
#include "guest/egress/protocol.h"

#define CONNECT_TIMEOUT_S 60
#define WIDE_WINDOW (2 * MIB)

const char egress_resolv_conf[] = "nameserver " LINK_ROUTER_V4 "\n";

static int open_socket(void)
{
	return socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int widen(int fd)
{
	static const uint64_t size = WIDE_WINDOW;

	if (setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_BUFFER_MAX_SIZE, &size, sizeof(size)) < 0)
		return -1;
	return setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_BUFFER_SIZE, &size, sizeof(size));
}

static int dial_gateway(bool wide)
{
	static const struct sockaddr_vm gateway = { .svm_family = AF_VSOCK,
						    .svm_cid = VMADDR_CID_HOST,
						    .svm_port = EGRESS_VSOCK_PORT };
	/* The default of 2 seconds is too few for a host that is busy. */
	static const struct timeval timeout = { CONNECT_TIMEOUT_S };
	AUTO_CLOSE int fd = open_socket();

	if (fd < 0 || (wide && widen(fd) < 0) ||
	    setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &timeout, sizeof(timeout)) <
		    0 ||
	    (connect(fd, (const struct sockaddr *)&gateway, sizeof(gateway)) < 0 &&
	     errno != EINPROGRESS))
		return -1;
	return take_fd(&fd);
}

static void accept_host(struct listener *listener)
{
	int fd = listener_accept(listener, SOCK_NONBLOCK);

	if (fd >= 0)
		egress_serve_inbound(listener->watch.loop, fd);
}

static int listen_for_host(struct loop *loop, struct error *err)
{
	static const struct sockaddr_vm address = { .svm_family = AF_VSOCK,
						    .svm_cid = VMADDR_CID_ANY,
						    .svm_port = EGRESS_VSOCK_PORT };
	static struct listener listener;
	AUTO_CLOSE int fd = open_socket();

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0 || listener_start(&listener, loop, fd, accept_host) < 0)
		return error_errno(err, "cannot listen on vsock port %u", EGRESS_VSOCK_PORT);
	take_fd(&fd);
	return 0;
}

/* An image's own may be a dangling link, or have search domains, under which every name exists. */
static int write_resolv_conf(struct error *err)
{
	unlink(EGRESS_RESOLV_CONF);

	AUTO_CLOSE int fd =
		open(EGRESS_RESOLV_CONF, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	if (fd < 0 || fd_write_all(fd, egress_resolv_conf, sizeof(egress_resolv_conf) - 1) < 0)
		return error_errno(err, "cannot write " EGRESS_RESOLV_CONF);
	return 0;
}

int egress_start_on_vsock(struct loop *loop, struct error *err)
{
	if (egress_start(loop, dial_gateway, err) < 0 || listen_for_host(loop, err) < 0)
		return -1;
	return write_resolv_conf(err);
}
