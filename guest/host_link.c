#include "guest/host_link.h"

#include <linux/vm_sockets.h>

#include "base/cleanup.h"

static int set_window(int fd, uint64_t size)
{
	if (setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_BUFFER_MAX_SIZE, &size, sizeof(size)) < 0)
		return -1;
	return setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_BUFFER_SIZE, &size, sizeof(size));
}

/* The default of 2 seconds is too few for a host that is busy. */
static int set_timeout(int fd)
{
	const struct timeval timeout = { .tv_sec = 60 };

	return setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &timeout, sizeof(timeout));
}

int host_link_dial(uint32_t port, int flags, uint64_t window)
{
	const struct sockaddr_vm address = { .svm_family = AF_VSOCK,
					     .svm_cid = VMADDR_CID_HOST,
					     .svm_port = port };
	AUTO_CLOSE int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

	if (fd < 0 || (window && set_window(fd, window) < 0) || set_timeout(fd) < 0 ||
	    (connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 &&
	     errno != EINPROGRESS))
		return -1;
	return take_fd(&fd);
}

int host_link_listen(struct listener *listener, struct loop *loop, uint32_t port,
		     listener_handler *handler, struct error *err)
{
	const struct sockaddr_vm address = { .svm_family = AF_VSOCK,
					     .svm_cid = VMADDR_CID_ANY,
					     .svm_port = port };
	AUTO_CLOSE int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0 || listener_start(listener, loop, fd, handler) < 0)
		return error_errno(err, "cannot listen on vsock port %u", port);
	take_fd(&fd);
	return 0;
}

/* On a kernel with vsock loopback, any user could otherwise ask for a root shell. */
int host_link_accept(struct listener *listener, int flags)
{
	struct sockaddr_vm peer = { 0 };
	AUTO_CLOSE int fd = listener_accept_from(listener, flags, &peer, sizeof(peer));

	return peer.svm_cid == VMADDR_CID_HOST ? take_fd(&fd) : -1;
}
