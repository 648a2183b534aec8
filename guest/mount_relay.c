#include "guest/mount_relay.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "guest/mount_protocol.h"

#define IN_FLIGHT_MAX 32
/* After a restore, requests wait this long for a new stream before they start to fail. */
#define PATIENCE_MS 10000
#define STACK_SIZE (sizeof(struct traffic) + 64 * KIB)

struct traffic {
	int fuse_fd;
	int stream_fd; /* -1 while there is none */
	bool given_up;

	/* The requests that await replies: a ring, the oldest first. */
	uint64_t in_flight[IN_FLIGHT_MAX];
	size_t answered, asked;

	size_t request_length, request_sent;
	size_t replies_length;
	uint8_t request[MOUNT_MESSAGE_MAX];
	uint8_t replies[MOUNT_MESSAGE_MAX];
};

/* The kernel refuses a reply only if it has ended that request itself. */
static void deliver(const struct traffic *traffic, const void *reply, size_t length)
{
	if (write(traffic->fuse_fd, reply, length) < 0)
		return;
}

static void fail_request(const struct traffic *traffic, uint64_t unique, int code)
{
	const struct fuse_out_header reply = { sizeof(reply), -code, unique };

	deliver(traffic, &reply, sizeof(reply));
}

/* On ESTALE the kernel tries a path once more, so most callers never notice. */
static void drop_stream(struct traffic *traffic)
{
	while (traffic->answered != traffic->asked)
		fail_request(traffic, traffic->in_flight[traffic->answered++ % IN_FLIGHT_MAX],
			     ESTALE);
	traffic->request_length = traffic->request_sent = traffic->replies_length = 0;
	close_fd(&traffic->stream_fd);
}

static bool is_sending(const struct traffic *traffic)
{
	return traffic->request_sent < traffic->request_length;
}

static bool wants_request(const struct traffic *traffic)
{
	if (traffic->stream_fd < 0)
		return traffic->given_up;
	return !is_sending(traffic) && traffic->asked - traffic->answered < IN_FLIGHT_MAX;
}

static void take_request(struct traffic *traffic)
{
	ssize_t length = read(traffic->fuse_fd, traffic->request, sizeof(traffic->request));
	struct fuse_in_header header;

	if (length < (ssize_t)sizeof(header))
		return;
	memcpy(&header, traffic->request, sizeof(header));
	if (!mount_request_has_reply(header.opcode))
		return;
	if (traffic->stream_fd < 0) {
		fail_request(traffic, header.unique, ENOTCONN);
		return;
	}
	traffic->in_flight[traffic->asked++ % IN_FLIGHT_MAX] = header.unique;
	traffic->request_length = (size_t)length;
	traffic->request_sent = 0;
}

static void send_request(struct traffic *traffic)
{
	ssize_t count =
		send(traffic->stream_fd, traffic->request + traffic->request_sent,
		     traffic->request_length - traffic->request_sent, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (count >= 0)
		traffic->request_sent += (size_t)count;
	else if (errno != EAGAIN)
		drop_stream(traffic);
}

/* False if the stream makes no sense. */
static bool deliver_replies(struct traffic *traffic)
{
	const uint8_t *next = traffic->replies;
	struct fuse_out_header header;

	while (traffic->replies_length >= sizeof(header)) {
		memcpy(&header, next, sizeof(header));
		if (header.len < sizeof(header) || header.len > sizeof(traffic->replies) ||
		    traffic->answered == traffic->asked ||
		    header.unique != traffic->in_flight[traffic->answered % IN_FLIGHT_MAX])
			return false;
		if (header.len > traffic->replies_length)
			break;
		deliver(traffic, next, header.len);
		traffic->answered++;
		traffic->replies_length -= header.len;
		next += header.len;
	}
	if (next != traffic->replies)
		memmove(traffic->replies, next, traffic->replies_length);
	return true;
}

static void receive_replies(struct traffic *traffic)
{
	ssize_t count = recv(traffic->stream_fd, traffic->replies + traffic->replies_length,
			     sizeof(traffic->replies) - traffic->replies_length, MSG_DONTWAIT);

	if (count < 0 && errno == EAGAIN)
		return;
	traffic->replies_length += (size_t)MAX(count, 0);
	if (count <= 0 || !deliver_replies(traffic))
		drop_stream(traffic);
}

/* False if the order is to stop. */
static bool obey(struct traffic *traffic, int orders_fd)
{
	int stream_fd;

	drop_stream(traffic);
	if (fd_read_all(orders_fd, &stream_fd, sizeof(stream_fd)) != sizeof(stream_fd))
		return false;
	traffic->stream_fd = stream_fd;
	traffic->given_up = false;
	return stream_fd >= 0;
}

static bool relay_once(struct traffic *traffic, int orders_fd)
{
	struct pollfd fds[] = {
		{ orders_fd, POLLIN },
		{ traffic->stream_fd, POLLIN | (is_sending(traffic) ? POLLOUT : 0) },
		{ wants_request(traffic) ? traffic->fuse_fd : -1, POLLIN },
	};
	bool waiting = traffic->stream_fd < 0 && !traffic->given_up;

	if (poll(fds, ARRAY_SIZE(fds), waiting ? PATIENCE_MS : -1) == 0)
		traffic->given_up = true;
	if (fds[0].revents)
		return obey(traffic, orders_fd);
	if (fds[2].revents & POLLERR) {
		/* It is unmounted: only an order can still come. */
		drop_stream(traffic);
		traffic->fuse_fd = -1;
		return true;
	}
	if (fds[2].revents)
		take_request(traffic);
	if (is_sending(traffic))
		send_request(traffic);
	if (traffic->stream_fd >= 0 && (fds[1].revents & ~POLLOUT))
		receive_replies(traffic);
	return true;
}

static void *run(void *arg)
{
	const struct mount_relay *relay = arg;
	struct traffic traffic = { .fuse_fd = relay->fuse_fd, .stream_fd = -1 };

	while (relay_once(&traffic, relay->orders[0]))
		continue;
	return NULL;
}

int mount_relay_start(struct mount_relay *relay, int fuse_fd, struct error *err)
{
	pthread_attr_t attributes;

	relay->fuse_fd = fuse_fd;
	if (pipe2(relay->orders, O_CLOEXEC) < 0)
		return error_errno(err, "cannot create a pipe");
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	errno = pthread_create(&relay->thread, &attributes, run, relay);
	if (!errno)
		return 0;
	close_fd(&relay->orders[0]);
	close_fd(&relay->orders[1]);
	return error_errno(err, "cannot start a thread");
}

void mount_relay_connect(struct mount_relay *relay, int stream_fd)
{
	if (fd_write_all(relay->orders[1], &stream_fd, sizeof(stream_fd)) < 0)
		close_fd(&stream_fd);
}

bool mount_relay_is_mounted(const struct mount_relay *relay)
{
	return poll(&(struct pollfd){ .fd = relay->fuse_fd }, 1, 0) == 0;
}

void mount_relay_stop(struct mount_relay *relay)
{
	mount_relay_connect(relay, -1);
	pthread_join(relay->thread, NULL);
	close_fd(&relay->orders[0]);
	close_fd(&relay->orders[1]);
	close_fd(&relay->fuse_fd);
}
