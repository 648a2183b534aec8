#include "guest/egress/outbound.h"

#include <endian.h>

#include "base/listener.h"
#include "base/pump.h"
#include "base/text.h"
#include "guest/egress/capture.h"
#include "guest/egress/names.h"
#include "guest/egress/protocol.h"

/* More than the host allows, so that it is the host that refuses, and tells the user. */
#define FLOWS_MAX 1000
#define WIDE_FLOWS_MAX 8
/* For a client that has given up by the time that its SYN is let in. */
#define HANDSHAKE_TIMEOUT_MS 5000
#define DIALS_MAX 6
#define REDIAL_MS 50

enum stage {
	ASKING,
	ADMITTED,
	OPEN
};

struct flow {
	LIST_ENTRY(flow) link;
	enum stage stage;
	struct packet syn;
	unsigned int failed_dials;
	int gateway_fd;
	struct watch gateway;
	struct timer timeout;
	struct pump pump;
};

static struct {
	struct loop *loop;
	egress_dialler *dial;
	struct capture capture;
	struct watch tap;
	struct listener listener;
	LIST_HEAD(, flow) flows;
	unsigned int count;
} outbound;

static void refuse_packet(const struct packet *packet, enum packet_refusal why)
{
	struct packet refusal;

	packet_refuse(packet, why, &refusal);
	capture_send(&outbound.capture, &refusal);
}

static void release(struct flow *flow)
{
	watch_stop(&flow->gateway);
	timer_stop(&flow->timeout);
	close_fd(&flow->gateway_fd);
	LIST_REMOVE(flow, link);
	outbound.count--;
	free(flow);
}

static void refuse(struct flow *flow, enum packet_refusal why)
{
	refuse_packet(&flow->syn, why);
	release(flow);
}

static bool is_same(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && IN6_ARE_ADDR_EQUAL(&a->address, &b->address);
}

/* The newest, since a closed connection's ports can be used again while its flow drains. */
static struct flow *find(const struct endpoint *from, const struct endpoint *to)
{
	struct flow *flow;

	LIST_FOREACH(flow, &outbound.flows, link)
		if (is_same(&flow->syn.from, from) && is_same(&flow->syn.to, to))
			return flow;
	return NULL;
}

static void on_closed(struct pump *pump)
{
	release(container_of(pump, struct flow, pump));
}

static struct endpoint endpoint_of(const struct sockaddr_in6 *address)
{
	return (struct endpoint){ address->sin6_addr, ntohs(address->sin6_port) };
}

static void on_accept(struct listener *listener)
{
	struct sockaddr_in6 peer = { 0 }, own = { 0 };
	AUTO_CLOSE int fd = listener_accept_from(listener, SOCK_NONBLOCK, &peer, sizeof(peer));

	if (fd < 0 || getsockname(fd, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) }) < 0)
		return;

	struct endpoint from = endpoint_of(&peer), to = endpoint_of(&own);
	struct flow *flow = find(&from, &to);

	if (!flow || flow->stage != ADMITTED ||
	    pump_start(&flow->pump, outbound.loop, fd, flow->gateway_fd, NULL, on_closed) < 0)
		return;
	take_fd(&fd);
	take_fd(&flow->gateway_fd);
	timer_stop(&flow->timeout);
	flow->stage = OPEN;
}

static void on_handshake_timeout(struct timer *timer)
{
	release(container_of(timer, struct flow, timeout));
}

static void dial(struct timer *timer);

/* A restore resets every stream, and the guest may run before the new host listens. */
static void dial_again(struct flow *flow)
{
	watch_stop(&flow->gateway);
	close_fd(&flow->gateway_fd);
	if (++flow->failed_dials < DIALS_MAX)
		timer_start(&flow->timeout, outbound.loop, REDIAL_MS * flow->failed_dials, dial);
	else
		refuse(flow, PACKET_NO_HOST);
}

static void on_verdict(struct watch *watch, uint32_t events)
{
	struct flow *flow = container_of(watch, struct flow, gateway);
	uint8_t verdict;

	if (read(watch->fd, &verdict, sizeof(verdict)) <= 0) {
		dial_again(flow);
	} else if (verdict == EGRESS_CONNECTED) {
		watch_stop(watch);
		timer_start(&flow->timeout, outbound.loop, HANDSHAKE_TIMEOUT_MS,
			    on_handshake_timeout);
		flow->stage = ADMITTED;
		capture_send(&outbound.capture, &flow->syn);
	} else if (verdict == EGRESS_DENIED) {
		refuse(flow, PACKET_PROHIBITED);
	} else {
		refuse(flow, verdict == EGRESS_REFUSED ? PACKET_PORT_CLOSED : PACKET_NO_HOST);
	}
}

static void on_dialled(struct watch *watch, uint32_t events)
{
	struct flow *flow = container_of(watch, struct flow, gateway);
	const struct endpoint *to = &flow->syn.to;
	struct egress_request request = { htole16(EGRESS_VERSION), htole16(to->port) };
	const char *name = names_name_of(&to->address);

	if (name)
		text_copy(request.host, sizeof(request.host), name);
	else
		ip_format(&to->address, request.host);
	watch->handler = on_verdict;
	watch_set(watch, EPOLLIN);
	/* A gateway that is full gives its verdict unasked. */
	if (write(watch->fd, &request, sizeof(request)) != sizeof(request))
		on_verdict(watch, events);
}

static void dial(struct timer *timer)
{
	struct flow *flow = container_of(timer, struct flow, timeout);

	flow->gateway_fd = outbound.dial(outbound.count <= WIDE_FLOWS_MAX);
	if (watch_start(&flow->gateway, outbound.loop, flow->gateway_fd, EPOLLOUT, on_dialled) < 0)
		dial_again(flow);
}

/* If there is no room for it, the client will send it again. */
static void start_flow(const struct packet *syn)
{
	struct flow *flow = outbound.count < FLOWS_MAX ? malloc(sizeof(*flow)) : NULL;

	if (!flow)
		return;
	*flow = (struct flow){ .syn = *syn };
	LIST_INSERT_HEAD(&outbound.flows, flow, link);
	outbound.count++;
	dial(&flow->timeout);
}

static void on_packet(struct watch *watch, uint32_t events)
{
	struct packet packet = { 0 };
	ssize_t length = read(watch->fd, packet.bytes, sizeof(packet.bytes));

	packet.length = MAX(length, 0);
	if (!packet_parse(&packet))
		return;
	if (!packet.is_syn) {
		refuse_packet(&packet, PACKET_PROHIBITED);
		return;
	}

	const struct flow *flow = find(&packet.from, &packet.to);

	if (!flow || flow->syn.sequence != packet.sequence)
		start_flow(&packet);
	else if (flow->stage == ADMITTED)
		capture_send(&outbound.capture, &packet);
}

int outbound_start(struct loop *loop, egress_dialler *dialler, struct error *err)
{
	struct capture *capture = &outbound.capture;

	outbound.loop = loop;
	outbound.dial = dialler;
	if (capture_open(capture, err) < 0)
		return -1;
	if (watch_start(&outbound.tap, loop, capture->tap_fd, EPOLLIN, on_packet) < 0 ||
	    listener_start(&outbound.listener, loop, capture->listener_fd, on_accept) < 0)
		return error_errno(err, "cannot watch for connections");
	return 0;
}
