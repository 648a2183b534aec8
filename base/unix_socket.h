/* Unix stream sockets by path. These return a descriptor, or -1 with errno. */
#pragma once

#include "base/compiler.h"

/* Non-blocking. A path that exists is left alone, and gives EADDRINUSE. */
MUST_CHECK int unix_listen(const char *path);
/* `flags` is 0 or SOCK_NONBLOCK, with which a listener's full backlog gives EAGAIN. */
MUST_CHECK int unix_connect(const char *path, int flags);

/*
 * Sends a short message in one call that does not wait, on a Unix socket of any type, and with it
 * `fd` unless that is negative. Returns 0.
 */
MUST_CHECK int unix_send_fd(int socket_fd, const void *data, size_t length, int fd);
