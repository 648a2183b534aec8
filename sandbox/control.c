#include "sandbox/control.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/formats/json_text.h"
#include "base/text.h"
#include "base/unix_socket.h"

#define SOCKET_NAME "control"
#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_CLOEXEC)

/* The directory's own path may be far longer than an address can be. */
static struct sockaddr_un address_in(int dir_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	text_format(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME,
		    dir_fd);
	return address;
}

int control_listen(int dir_fd)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCKET_TYPE | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = address_in(dir_fd);

	if (fd < 0 || (unlinkat(dir_fd, SOCKET_NAME, 0) < 0 && errno != ENOENT) ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return -1;
	return take_fd(&fd);
}

int control_connect(int dir_fd)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	struct sockaddr_un address = address_in(dir_fd);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -1;
	return take_fd(&fd);
}

void control_unlink(int dir_fd)
{
	unlinkat(dir_fd, SOCKET_NAME, 0);
}

int control_pair(int ends[2])
{
	return socketpair(AF_UNIX, SOCKET_TYPE, 0, ends);
}

int control_send(int fd, const json_t *message, int passed_fd)
{
	AUTO_FREE char *text = json_text_format(message, JSON_COMPACT);

	if (!text || strlen(text) > CONTROL_MESSAGE_MAX) {
		errno = text ? EMSGSIZE : ENOMEM;
		return -1;
	}
	return unix_send_fds(fd, text, strlen(text), &passed_fd, 1);
}

int control_send_shortage(int fd)
{
	static const char text[] = "{\"error\": \"the sandbox's keeper is out of memory\"}";

	return unix_send_fds(fd, text, strlen(text), NULL, 0);
}

json_t *control_receive(int fd, int *passed_fd)
{
	static char text[CONTROL_MESSAGE_MAX];
	ssize_t length = unix_receive_fds(fd, text, sizeof(text), passed_fd, 1);

	/* A peer that left a request unread is reported first, ahead of what it had said. */
	if (length < 0 && errno == ECONNRESET)
		length = unix_receive_fds(fd, text, sizeof(text), passed_fd, 1);
	if (length <= 0) {
		errno = ECONNRESET;
		return NULL;
	}
	return json_text_parse(text, (size_t)length, 0, NULL);
}
