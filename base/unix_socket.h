/* Unix stream sockets by path. These return a descriptor, or -1 with errno. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/* Non-blocking. A path that exists is left alone, and gives EADDRINUSE. */
MUST_CHECK int unix_listen(const char *path);
/* `flags` is 0 or SOCK_NONBLOCK, with which a listener's full backlog gives EAGAIN. */
MUST_CHECK int unix_connect(const char *path, int flags);

/* The rest is for a Unix socket of any type, and up to this many descriptors. */
#define UNIX_FDS_MAX 3

/* Sends a short message without waiting, and with it each that is not negative. Returns 0. */
MUST_CHECK int unix_send_fds(int socket_fd, const void *data, size_t length, const int *fds,
			     size_t count);
/* As recv(). Those that arrive come first in `fds`, and -1 fills the rest. Any more are closed. */
MUST_CHECK ssize_t unix_receive_fds(int socket_fd, void *data, size_t size, int *fds, size_t count);
