#include "devices/vsock_backlog.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "devices/virtq.h"

static ssize_t send_some(int fd, struct iov_cursor data)
{
	struct iovec vec[VIRTQ_SIZE_MAX];
	struct msghdr message = { .msg_iov = vec,
				  .msg_iovlen = iov_export(data, vec, ARRAY_SIZE(vec)) };
	ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL);

	return sent < 0 && errno == EAGAIN ? 0 : sent;
}

static void append(struct vsock_backlog *backlog, struct iov_cursor data)
{
	while (data.left) {
		size_t end = (backlog->start + backlog->length) % backlog->size;
		size_t run = MIN(data.left, backlog->size - end);

		if (iov_read(&data, backlog->ring + end, run))
			backlog->length += run;
		backlog->touched = true;
	}
}

ssize_t vsock_backlog_send(struct vsock_backlog *backlog, int fd, struct iov_cursor data)
{
	ssize_t sent = backlog->length ? 0 : send_some(fd, data);

	if (sent < 0)
		return -1;
	iov_skip(&data, sent);
	append(backlog, data);
	return sent;
}

ssize_t vsock_backlog_flush(struct vsock_backlog *backlog, int fd)
{
	size_t run = MIN(backlog->length, backlog->size - backlog->start);
	struct iovec runs[] = {
		{ backlog->ring + backlog->start, run },
		{ backlog->ring, backlog->length - run },
	};
	ssize_t sent = send_some(fd, iov_cursor(runs, ARRAY_SIZE(runs)));

	if (sent < 0)
		return -1;
	backlog->length -= sent;
	backlog->start = backlog->length ? (backlog->start + sent) % backlog->size : 0;
	return sent;
}

void vsock_backlog_discard(struct vsock_backlog *backlog)
{
	if (backlog->touched)
		madvise(backlog->ring, backlog->size, MADV_DONTNEED);
	*backlog = (struct vsock_backlog){ .ring = backlog->ring, .size = backlog->size };
}
