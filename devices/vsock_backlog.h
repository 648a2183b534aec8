/*
 * What the guest has sent on a connection and the host's socket has had no room for. Data passes
 * through here only when the reader falls behind, so most backlogs never touch their memory.
 */
#pragma once

#include <sys/types.h>

#include "base/iov.h"

struct vsock_backlog {
	uint8_t *ring; /* whole pages of an anonymous mapping */
	uint32_t size; /* which is the credit that its connection grants to the guest */
	uint32_t start;
	uint32_t length;
	bool touched;
};

/*
 * These two return how many bytes the socket took, or -1 if it will never take more.
 * This one sends what it can without overtaking, and keeps the rest. All of `data` must fit.
 */
MUST_CHECK ssize_t vsock_backlog_send(struct vsock_backlog *backlog, int fd,
				      struct iov_cursor data);
MUST_CHECK ssize_t vsock_backlog_flush(struct vsock_backlog *backlog, int fd);

/* Forgets the data, and gives its memory back to the host. */
void vsock_backlog_discard(struct vsock_backlog *backlog);
