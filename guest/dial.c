#include "guest/dial.h"

#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "base/cleanup.h"

int dial_host(uint32_t port)
{
	const struct sockaddr_vm address = { .svm_family = AF_VSOCK,
					     .svm_cid = VMADDR_CID_HOST,
					     .svm_port = port };
	/* The default of 2 seconds is too few for a host that is busy. */
	const struct timeval timeout = { .tv_sec = 60 };
	AUTO_CLOSE int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 ||
	    setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &timeout, sizeof(timeout)) <
		    0 ||
	    connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return -1;
	return take_fd(&fd);
}
