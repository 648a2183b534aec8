#include "base/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/text.h"

static int open_socket(const char *path, int flags, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	/* An empty path would name a socket in the abstract namespace. */
	if (!*path || !text_copy(address->sun_path, sizeof(address->sun_path), path)) {
		errno = *path ? ENAMETOOLONG : ENOENT;
		return -1;
	}
	return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
}

int unix_listen(const char *path)
{
	struct sockaddr_un address;
	AUTO_CLOSE int fd = open_socket(path, SOCK_NONBLOCK, &address);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return -1;
	return take_fd(&fd);
}

int unix_connect(const char *path, int flags)
{
	struct sockaddr_un address;
	AUTO_CLOSE int fd = open_socket(path, flags, &address);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -1;
	return take_fd(&fd);
}

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(UNIX_FDS_MAX * sizeof(int))];
};

int unix_send_fds(int socket_fd, const void *data, size_t length, const int *fds, size_t count)
{
	union rights rights = { .header = { CMSG_LEN(0), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ (void *)data, length },
		.msg_iovlen = 1,
		.msg_control = &rights,
	};

	for (size_t i = 0; i < MIN(count, UNIX_FDS_MAX); i++) {
		if (fds[i] < 0)
			continue;
		memcpy(rights.space + rights.header.cmsg_len, &fds[i], sizeof(int));
		message.msg_controllen = rights.header.cmsg_len += sizeof(int);
	}
	return sendmsg(socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)length ? 0 :
											      -1;
}

ssize_t unix_receive_fds(int socket_fd, void *data, size_t size, int *fds, size_t count)
{
	union rights rights = { 0 };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ data, size },
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = CMSG_LEN(MIN(count, UNIX_FDS_MAX) * sizeof(int)),
	};
	ssize_t length = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC);

	for (size_t i = 0; i < count; i++)
		fds[i] = -1;
	if (rights.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&rights.header), rights.header.cmsg_len - CMSG_LEN(0));
	return length;
}
