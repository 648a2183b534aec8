/* Section 5.10.6 of the virtio 1.2 specification, and Firecracker's CONNECT and OK lines. */
#include "devices/vsock_conn.h"

#include <errno.h>
#include <strings.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/text.h"

#define SHUT_RECEIVE VIRTIO_VSOCK_SHUTDOWN_RCV
#define SHUT_SEND VIRTIO_VSOCK_SHUTDOWN_SEND
#define SHUT_BOTH (SHUT_RECEIVE | SHUT_SEND)

/* About half of what Linux's receive queue holds. */
#define BURST_MAX (512 * KIB)

bool vsock_conn_has_guest(const struct vsock_conn *conn)
{
	return conn->state >= VSOCK_CONNECTING && conn->state <= VSOCK_RESETTING;
}

bool vsock_conn_needs_socket(const struct vsock_conn *conn)
{
	return conn->state <= VSOCK_OPEN || conn->backlog.length;
}

bool vsock_conn_awaits_answer(const struct vsock_conn *conn)
{
	return conn->state == VSOCK_DIALLING || conn->state == VSOCK_CLOSING ||
	       (conn->state == VSOCK_CONNECTING && !conn->owed_op);
}

/* Tells the host of the guest's shutdown, in order: the end of the data comes after the data. */
static void relay_guest_shutdown(struct vsock_conn *conn)
{
	uint8_t news = conn->guest_shut & ~conn->guest_shut_told;

	if (conn->backlog.length)
		news &= ~SHUT_SEND;
	if (news & SHUT_RECEIVE)
		shutdown(conn->fd, SHUT_RD);
	if (news & SHUT_SEND)
		shutdown(conn->fd, SHUT_WR);
	conn->guest_shut_told |= news;
}

static void leave_guest(struct vsock_conn *conn, enum vsock_conn_state state)
{
	conn->state = state;
	/* A host that is blocked in a write would otherwise never get to read the backlog. */
	if (conn->backlog.length) {
		conn->guest_shut |= SHUT_RECEIVE;
		relay_guest_shutdown(conn);
	}
}

void vsock_conn_abort(struct vsock_conn *conn)
{
	if (conn->state <= VSOCK_OPEN)
		metric_count(&conn->counts->conns_killed);
	leave_guest(conn, vsock_conn_has_guest(conn) ? VSOCK_RESETTING : VSOCK_DRAINING);
}

/* Opening. */

/* The line is "CONNECT <port>", in any case and with any white space around its words. */
static bool parse_greeting(char *line, uint32_t *port)
{
	static const char space[] = " \t\r";
	char *rest;
	const char *verb = strtok_r(line, space, &rest);
	const char *number = strtok_r(NULL, space, &rest);
	uint64_t value;

	if (!number || strtok_r(NULL, space, &rest) || strcasecmp(verb, "CONNECT") != 0 ||
	    !text_to_u64(number, UINT32_MAX, &value))
		return false;
	*port = (uint32_t)value;
	return true;
}

/* Takes nothing beyond the first newline: that is payload. */
static ssize_t receive_line(int fd, char *line, size_t room)
{
	ssize_t length = recv(fd, line, room, MSG_PEEK);

	if (length <= 0)
		return length;

	const char *newline = memchr(line, '\n', length);

	return recv(fd, line, newline ? newline + 1 - line : length, 0);
}

static void read_greeting(struct vsock_conn *conn)
{
	ssize_t length = receive_line(conn->fd, conn->greeting + conn->greeting_length,
				      sizeof(conn->greeting) - conn->greeting_length);

	if (length <= 0) {
		if (length == 0 || errno != EAGAIN)
			vsock_conn_abort(conn);
		return;
	}
	conn->greeting_length += length;

	char *last = &conn->greeting[conn->greeting_length - 1];
	bool complete = *last == '\n';

	if (!complete && conn->greeting_length < sizeof(conn->greeting))
		return;
	*last = '\0';
	if (!complete || !parse_greeting(conn->greeting, &conn->ports.guest)) {
		log_warn("vsock: a client's first line is not \"CONNECT <port>\"");
		vsock_conn_abort(conn);
		return;
	}
	conn->state = VSOCK_CONNECTING;
	conn->owed_op = VIRTIO_VSOCK_OP_REQUEST;
}

static void on_accepted(struct vsock_conn *conn)
{
	char line[VSOCK_GREETING_MAX];

	text_format(line, sizeof(line), "OK %u\n", conn->ports.host);
	if (send(conn->fd, line, strlen(line), MSG_NOSIGNAL) == (ssize_t)strlen(line))
		conn->state = VSOCK_OPEN;
	else
		vsock_conn_abort(conn);
}

void vsock_conn_on_dialled(struct vsock_conn *conn, int fd)
{
	conn->fd = fd;
	conn->state = VSOCK_OPEN;
	conn->owed_op = VIRTIO_VSOCK_OP_RESPONSE;
}

/* From the guest to the host. */

static void count_forwarded(struct vsock_conn *conn, ssize_t sent, metric *fails)
{
	if (sent < 0) {
		metric_count(fails);
		vsock_backlog_discard(&conn->backlog);
		conn->host_shut |= SHUT_RECEIVE;
		conn->lost_data = true;
		return;
	}
	conn->forwarded += sent;
	metric_add(&conn->counts->tx_bytes_count, sent);

	/* Linux keeps no more in flight than its own window, whatever it is granted. */
	uint32_t window = MIN(conn->guest_window, conn->backlog.size);

	if (!conn->owed_op && conn->forwarded - conn->forwarded_told > window / 2)
		conn->owed_op = VIRTIO_VSOCK_OP_CREDIT_UPDATE;
}

static void on_data(struct vsock_conn *conn, struct iov_cursor payload)
{
	if (conn->guest_shut & SHUT_SEND ||
	    payload.left > conn->backlog.size - conn->backlog.length) {
		log_warn("vsock: guest port %u sends more than it may", conn->ports.guest);
		vsock_conn_abort(conn);
	} else if (payload.left && !conn->lost_data) {
		count_forwarded(conn, vsock_backlog_send(&conn->backlog, conn->fd, payload),
				&conn->counts->tx_write_fails);
	}
}

static void on_shutdown(struct vsock_conn *conn, uint32_t flags)
{
	conn->guest_shut |= flags & SHUT_BOTH;
	if (conn->guest_shut == SHUT_BOTH)
		leave_guest(conn, VSOCK_RESETTING);
	else
		relay_guest_shutdown(conn);
}

static void on_packet_while_open(struct vsock_conn *conn, const struct vsock_packet *packet,
				 struct iov_cursor payload)
{
	switch (packet->op) {
	case VIRTIO_VSOCK_OP_RW:
		on_data(conn, payload);
		break;
	case VIRTIO_VSOCK_OP_SHUTDOWN:
		on_shutdown(conn, packet->flags);
		break;
	case VIRTIO_VSOCK_OP_CREDIT_REQUEST:
		conn->owed_op = conn->owed_op ?: VIRTIO_VSOCK_OP_CREDIT_UPDATE;
		break;
	case VIRTIO_VSOCK_OP_CREDIT_UPDATE:
		break;
	default:
		vsock_conn_abort(conn);
	}
}

static bool is_expected(const struct vsock_conn *conn, uint16_t op)
{
	return (conn->state == VSOCK_DIALLING && op == VIRTIO_VSOCK_OP_REQUEST) ||
	       (conn->state == VSOCK_CLOSING && op == VIRTIO_VSOCK_OP_CREDIT_UPDATE);
}

void vsock_conn_on_packet(struct vsock_conn *conn, const struct vsock_packet *packet,
			  struct iov_cursor payload)
{
	conn->guest_window = packet->window;
	conn->guest_forwarded = packet->forwarded;

	if (packet->op == VIRTIO_VSOCK_OP_RST)
		leave_guest(conn, VSOCK_DRAINING);
	else if (conn->state == VSOCK_OPEN)
		on_packet_while_open(conn, packet, payload);
	else if (conn->state == VSOCK_CONNECTING && !conn->owed_op &&
		 packet->op == VIRTIO_VSOCK_OP_RESPONSE)
		on_accepted(conn);
	else if (!is_expected(conn, packet->op))
		vsock_conn_abort(conn);
}

/* From the host to the guest. */

static bool may_read(const struct vsock_conn *conn)
{
	return !(conn->host_shut & SHUT_SEND) && !(conn->guest_shut & SHUT_RECEIVE);
}

/* What the guest should know of the host. A close comes after the data that went before it. */
static uint8_t host_shutdown(const struct vsock_conn *conn)
{
	return conn->hung_up && !may_read(conn) ? SHUT_BOTH : conn->host_shut;
}

static uint32_t credit(const struct vsock_conn *conn)
{
	uint32_t in_flight = conn->sent - conn->guest_forwarded;

	return in_flight < conn->guest_window ? conn->guest_window - in_flight : 0;
}

uint32_t vsock_conn_wanted_events(const struct vsock_conn *conn)
{
	uint32_t events = conn->backlog.length ? EPOLLOUT : 0;

	if (conn->state == VSOCK_GREETING)
		return EPOLLIN;
	if (conn->state != VSOCK_OPEN)
		return events;
	if (may_read(conn) && !conn->readable)
		events |= EPOLLIN;
	return conn->hung_up ? events : events | EPOLLHUP;
}

void vsock_conn_on_socket(struct vsock_conn *conn, uint32_t events)
{
	if (conn->state == VSOCK_GREETING) {
		read_greeting(conn);
		return;
	}
	if (events & (EPOLLHUP | EPOLLERR))
		conn->hung_up = true;
	if (events & EPOLLIN)
		conn->readable = true;
	if (conn->backlog.length && events & ~EPOLLIN) {
		count_forwarded(conn, vsock_backlog_flush(&conn->backlog, conn->fd),
				&conn->counts->tx_flush_fails);
		relay_guest_shutdown(conn);
	}
}

/* The kind of packet that the guest should get next, or 0. */
static uint16_t next_op(const struct vsock_conn *conn)
{
	if (conn->state == VSOCK_RESETTING)
		return VIRTIO_VSOCK_OP_RST;
	if (conn->state != VSOCK_OPEN)
		return conn->state == VSOCK_CONNECTING ? conn->owed_op : 0;
	if (conn->owed_op)
		return conn->owed_op;
	if (host_shutdown(conn) == SHUT_BOTH && conn->lost_data)
		return VIRTIO_VSOCK_OP_RST;
	if (conn->readable && may_read(conn) && credit(conn))
		return VIRTIO_VSOCK_OP_RW;
	if (host_shutdown(conn) != conn->host_shut_told)
		return VIRTIO_VSOCK_OP_SHUTDOWN;
	if (conn->readable && may_read(conn) && !conn->asked_for_credit)
		return VIRTIO_VSOCK_OP_CREDIT_REQUEST;
	return 0;
}

bool vsock_conn_wants_turn(const struct vsock_conn *conn)
{
	return next_op(conn);
}

/*
 * A guest that grants a wide window wants bulk, and gets several reads for one interrupt. They fill
 * only part of the window, so that it can work on one burst while the next is read.
 */
static bool continues_burst(struct vsock_conn *conn, ssize_t length)
{
	bool continues =
		length > (ssize_t)VSOCK_PAYLOAD_MAX / 2 &&
		++conn->burst_reads < MIN(conn->guest_window / 4, BURST_MAX) / VSOCK_PAYLOAD_MAX;

	if (!continues)
		conn->burst_reads = 0;
	return continues;
}

/* One read a turn. After a burst, the loop reports the socket again, behind the others. */
static void send_data(struct vsock_conn *conn, struct virtq_stock *rx,
		      const struct vsock_packet *packet)
{
	ssize_t length = vsock_packet_send_from(rx, packet, conn->fd, credit(conn));

	conn->readable = continues_burst(conn, length);
	if (length > 0) {
		conn->sent += length;
		metric_add(&conn->counts->rx_bytes_count, length);
		conn->forwarded_told = conn->forwarded;
		conn->asked_for_credit = false;
	} else if (length == 0) {
		conn->host_shut |= SHUT_SEND;
	} else if (errno != EAGAIN) {
		metric_count(&conn->counts->rx_read_fails);
		vsock_conn_abort(conn);
	}
}

static void send_control(struct vsock_conn *conn, struct virtq_stock *rx,
			 struct vsock_packet *packet)
{
	switch (packet->op) {
	case VIRTIO_VSOCK_OP_RST:
		leave_guest(conn, VSOCK_DRAINING);
		break;
	case VIRTIO_VSOCK_OP_SHUTDOWN:
		packet->flags = conn->host_shut_told = host_shutdown(conn);
		if (packet->flags == SHUT_BOTH)
			conn->state = VSOCK_CLOSING;
		break;
	case VIRTIO_VSOCK_OP_CREDIT_REQUEST:
		conn->asked_for_credit = true;
		break;
	default:
		conn->owed_op = 0;
	}
	conn->forwarded_told = conn->forwarded;
	vsock_packet_send(rx, packet);
}

void vsock_conn_take_turn(struct vsock_conn *conn, struct virtq_stock *rx)
{
	struct vsock_packet packet = {
		.ports = conn->ports,
		.op = next_op(conn),
		.window = conn->backlog.size,
		.forwarded = conn->forwarded,
	};

	if (packet.op == VIRTIO_VSOCK_OP_RW)
		send_data(conn, rx, &packet);
	else
		send_control(conn, rx, &packet);
}
