#include "devices/mmds_link.h"

#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "devices/mmds_http.h"
#include "devices/mmds_tcp.h"

#define REPLIES_MAX 64

struct connection {
	bool is_open;
	struct mmds_flow flow;
	uint64_t heard_ns;
	struct http_message request;
	struct mmds_tcp tcp;
};

/* A frame that belongs to no connection: an answer to ARP, or a reset. */
struct reply {
	uint8_t length;
	uint8_t frame[MMDS_SHORT_FRAME_MAX];
};

struct mmds_link {
	struct mmds *mmds;
	/* A segment is within our window even if the guest has left it to the device to cut up. */
	uint8_t frame[MMDS_HEADERS_MAX + MMDS_TCP_INPUT_SIZE];
	struct reply replies[REPLIES_MAX];
	unsigned int first_reply;
	unsigned int reply_count;
	unsigned int last_sender;
	struct connection connections[MMDS_CONNECTIONS_MAX];
};

struct mmds_link *mmds_link_open(struct mmds *mmds)
{
	struct mmds_link *link = calloc(1, sizeof(*link));

	if (link)
		link->mmds = mmds;
	return link;
}

static void close_connection(struct connection *conn)
{
	mmds_tcp_destroy(&conn->tcp);
	conn->is_open = false;
	metric_count(&mmds_counts.connections_destroyed);
}

void mmds_link_close(struct mmds_link *link)
{
	if (!link)
		return;
	ARRAY_FOR_EACH(conn, link->connections)
		if (conn->is_open)
			close_connection(conn);
	free(link);
}

static struct iovec take_reply(struct mmds_link *link)
{
	struct reply *reply = &link->replies[link->first_reply];

	link->first_reply = (link->first_reply + 1) % REPLIES_MAX;
	link->reply_count--;
	return (struct iovec){ reply->frame, reply->length };
}

/* A guest that asks faster than it listens loses its oldest replies. */
static struct reply *add_reply(struct mmds_link *link)
{
	struct reply *reply = &link->replies[(link->first_reply + link->reply_count) % REPLIES_MAX];

	if (link->reply_count == REPLIES_MAX) {
		take_reply(link);
		metric_count(&mmds_counts.tx_errors);
	}
	link->reply_count++;
	return reply;
}

static void reply_to_arp(struct mmds_link *link, const struct mmds_flow *flow)
{
	struct reply *reply = add_reply(link);

	reply->length = mmds_packet_write_arp_reply(reply->frame, link->mmds->config.address, flow);
}

static void reply_with_reset(struct mmds_link *link, const struct mmds_flow *flow,
			     struct mmds_segment reset)
{
	struct reply *reply = add_reply(link);

	reply->length =
		mmds_packet_write_tcp(reply->frame, link->mmds->config.address, flow, &reset);
}

static void expect_request(struct connection *conn)
{
	struct mmds_tcp *tcp = &conn->tcp;

	tcp->input_length -= conn->request.length;
	memmove(tcp->input, tcp->input + conn->request.length, tcp->input_length);
	conn->request = (struct http_message){ .body_max = sizeof(tcp->input) };
}

/* The next request waits until the guest has all of this answer, which bounds the output. */
static void serve_request(struct mmds *mmds, struct connection *conn, uint64_t now_ns)
{
	struct mmds_tcp *tcp = &conn->tcp;
	struct error err;
	int result = http_parse(&conn->request, tcp->input, &tcp->input_length, &err);

	if (result > 0) {
		tcp->output_ended = !mmds_http_answer(mmds, &conn->request, now_ns, &tcp->output);
		expect_request(conn);
	} else if (result < 0) {
		mmds_http_refuse(err.message, &tcp->output);
		tcp->output_ended = true;
	} else {
		tcp->output_ended = tcp->input_ended;
	}
	tcp->is_aborted |=
		tcp->output.failed || (!result && tcp->input_length == sizeof(tcp->input));
}

static void continue_connection(struct mmds_link *link, struct connection *conn,
				const struct mmds_segment *segment, uint64_t now_ns)
{
	struct mmds_tcp *tcp = &conn->tcp;

	conn->heard_ns = now_ns;
	mmds_tcp_receive(tcp, segment);
	if (mmds_tcp_is_over(tcp))
		close_connection(conn);
	else if (tcp->output_ended)
		tcp->input_length = 0;
	else if (!tcp->output.length)
		serve_request(link->mmds, conn, now_ns);
}

static struct connection *find_connection(struct mmds_link *link, const struct mmds_flow *flow)
{
	ARRAY_FOR_EACH(conn, link->connections)
		if (conn->is_open && conn->flow.guest_address == flow->guest_address &&
		    conn->flow.guest_port == flow->guest_port &&
		    conn->flow.service_port == flow->service_port)
			return conn;
	return NULL;
}

static void evict(struct mmds_link *link, struct connection *conn, uint64_t now_ns)
{
	struct mmds_segment reset;

	conn->tcp.is_aborted = true;
	if (mmds_tcp_next_segment(&conn->tcp, now_ns, &reset))
		reply_with_reset(link, &conn->flow, reset);
	close_connection(conn);
}

/* NULL if every connection is in use. */
static struct connection *make_room(struct mmds_link *link, uint64_t now_ns)
{
	struct connection *quietest = link->connections;

	ARRAY_FOR_EACH(conn, link->connections) {
		if (!conn->is_open)
			return conn;
		if (conn->heard_ns < quietest->heard_ns)
			quietest = conn;
	}
	if (now_ns - quietest->heard_ns < MMDS_EVICTION_S * NS_PER_S)
		return NULL;
	evict(link, quietest, now_ns);
	return quietest;
}

/* A SYN that finds no room is not answered, so that the guest tries again. */
static void open_connection(struct mmds_link *link, const struct mmds_flow *flow,
			    const struct mmds_segment *syn, uint64_t now_ns)
{
	struct connection *conn = make_room(link, now_ns);
	uint32_t first_sequence;

	if (!conn)
		return;
	*conn = (struct connection){ .is_open = true, .flow = *flow, .heard_ns = now_ns };
	random_fill(&first_sequence, sizeof(first_sequence));
	mmds_tcp_accept(&conn->tcp, syn, first_sequence);
	expect_request(conn);
	metric_count(&mmds_counts.connections_created);
}

/* False if the segment is for no connection. */
static bool receive_segment(struct mmds_link *link, const struct mmds_flow *flow,
			    const struct mmds_segment *segment, uint64_t now_ns)
{
	struct connection *conn = find_connection(link, flow);
	bool is_syn = (segment->flags & (TH_SYN | TH_ACK | TH_RST | TH_FIN)) == TH_SYN;

	/* The guest has forgotten the old connection, and uses its port again. */
	if (conn && is_syn && !mmds_tcp_began_with(&conn->tcp, segment))
		close_connection(take_pointer(&conn));

	if (conn)
		continue_connection(link, conn, segment, now_ns);
	else if (is_syn && flow->service_port == MMDS_PORT)
		open_connection(link, flow, segment, now_ns);
	else
		return false;
	return true;
}

static void receive_tcp(struct mmds_link *link, const struct mmds_flow *flow,
			const struct mmds_segment *segment, uint64_t now_ns)
{
	if (receive_segment(link, flow, segment, now_ns)) {
		metric_count(&mmds_counts.rx_count);
		return;
	}
	metric_count(&mmds_counts.rx_accepted_err);
	if (!(segment->flags & TH_RST))
		reply_with_reset(link, flow, mmds_tcp_refusal(segment));
}

static void receive_frame(struct mmds_link *link, size_t length, uint64_t now_ns)
{
	struct mmds_flow flow = { 0 };
	struct mmds_segment segment;

	switch (mmds_packet_parse(link->mmds->config.address, link->frame, length, &flow,
				  &segment)) {
	case MMDS_PACKET_ARP_REQUEST:
		reply_to_arp(link, &flow);
		break;
	case MMDS_PACKET_TCP:
		receive_tcp(link, &flow, &segment, now_ns);
		break;
	case MMDS_PACKET_OTHER:
		metric_count(&mmds_counts.rx_accepted_unusual);
		break;
	case MMDS_PACKET_MALFORMED:
		metric_count(&mmds_counts.rx_accepted_err);
		break;
	}
}

/* Returns how many bytes it copied, which is `limit` unless the frame ends first. */
static size_t copy_up_to(struct iov_cursor *frame, uint8_t *copy, size_t limit)
{
	size_t length = MIN(frame->left, limit);

	return iov_read(frame, copy, length) ? length : 0;
}

bool mmds_link_divert(struct mmds_link *link, struct iov_cursor *frame, size_t checksum_offset,
		      uint64_t now_ns, struct iovec *start)
{
	size_t length = copy_up_to(frame, link->frame, MMDS_HEADERS_MAX);

	*start = (struct iovec){ link->frame, length };
	if (!mmds_packet_is_for(link->mmds->config.address, link->frame, length, checksum_offset))
		return false;
	length += copy_up_to(frame, link->frame + length, sizeof(link->frame) - length);
	receive_frame(link, length, now_ns);
	metric_count(&mmds_counts.rx_accepted);
	return true;
}

/* Returns the length of the frame, or 0. */
static size_t write_segment(struct mmds_link *link, struct connection *conn, uint64_t now_ns)
{
	struct mmds_segment segment;

	if (!conn->is_open || !mmds_tcp_next_segment(&conn->tcp, now_ns, &segment))
		return 0;

	size_t length = mmds_packet_write_tcp(link->frame, link->mmds->config.address, &conn->flow,
					      &segment);

	if (mmds_tcp_is_over(&conn->tcp))
		close_connection(conn);
	return length;
}

struct iovec mmds_link_next_frame(struct mmds_link *link, uint64_t now_ns)
{
	size_t length = 0;

	if (link->reply_count)
		return take_reply(link);
	/* The connections take turns. */
	for (int i = 0; i < MMDS_CONNECTIONS_MAX && !length; i++) {
		link->last_sender = (link->last_sender + 1) % MMDS_CONNECTIONS_MAX;
		length = write_segment(link, &link->connections[link->last_sender], now_ns);
	}
	return (struct iovec){ link->frame, length };
}

uint64_t mmds_link_deadline_ns(const struct mmds_link *link)
{
	uint64_t soonest = MMDS_TCP_NEVER;

	ARRAY_FOR_EACH(conn, link->connections)
		if (conn->is_open)
			soonest = MIN(soonest, conn->tcp.deadline_ns);
	return soonest;
}
