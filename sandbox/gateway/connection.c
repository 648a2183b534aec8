#include "sandbox/gateway/connection.h"

#include <endian.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/pump.h"
#include "guest/egress/protocol.h"
#include "sandbox/gateway/opening.h"
#include "sandbox/gateway/resolver.h"

#define REQUEST_TIMEOUT_MS 10000
#define CONNECT_TIMEOUT_MS 30000
/* For an address that has others after it. */
#define CONNECT_PATIENCE_MS 3000
#define GUEST_SEND_BUFFER (256 * KIB)

enum stage {
	READING,
	RESOLVING,
	CONNECTING,
	OPEN
};

struct connection {
	struct connections *owner;
	LIST_ENTRY(connection) link;
	enum stage stage;
	struct gateway_report report;

	/* Until it is OPEN. */
	int guest_fd, server_fd;
	struct watch watch;
	struct timer timeout;
	struct egress_request request;
	size_t request_length;
	struct lookup lookup;
	size_t addresses_tried;

	struct pump pump;
	struct buf opening_bytes;
	enum opening opening;
};

static void stop_waiting(struct connection *connection)
{
	watch_stop(&connection->watch);
	timer_stop(&connection->timeout);
}

static void release(struct connection *connection)
{
	stop_waiting(connection);
	close_fd(&connection->guest_fd);
	close_fd(&connection->server_fd);
	buf_free(&connection->opening_bytes);
	LIST_REMOVE(connection, link);
	connection->owner->count--;
	free(connection);
}

/* The guest's stream has carried nothing yet, so it has room. */
static void announce(struct connections *owner, const struct gateway_report *report, int guest_fd)
{
	uint8_t verdict = EGRESS_DENIED;

	if (report->event == GATEWAY_CONNECTED)
		verdict = EGRESS_CONNECTED;
	else if (report->event >= GATEWAY_UNRESOLVED)
		verdict = report->error == ECONNREFUSED ? EGRESS_REFUSED : EGRESS_UNREACHABLE;
	owner->report(report);
	send(guest_fd, &verdict, sizeof(verdict), 0);
}

static void refuse(struct connection *connection, enum gateway_event event)
{
	connection->report.event = event;
	announce(connection->owner, &connection->report, connection->guest_fd);
	release(connection);
}

/* OPEN. */

/* Whoever may reach an address by itself may send it what cannot be looked into. */
static enum gateway_event judge_opening(const struct connection *connection)
{
	const struct policy *policy = &connection->owner->policy;
	const struct gateway_report *report = &connection->report;

	if (connection->opening == OPENING_NAMED &&
	    !policy_allows(policy, &report->site, report->port))
		return GATEWAY_DENIED_SITE;
	if (connection->opening < OPENING_HIDDEN ||
	    policy_allows(policy, &report->address, report->port))
		return GATEWAY_CONNECTED;
	return connection->opening == OPENING_HIDDEN ? GATEWAY_DENIED_HIDDEN :
						       GATEWAY_DENIED_MALFORMED;
}

static void report_end(struct connection *connection, enum gateway_event event)
{
	connection->report.event = event;
	connection->report.sent = connection->pump.ends[PUMP_SERVER].delivered;
	connection->report.received = connection->pump.ends[PUMP_CLIENT].delivered;
	connection->owner->report(&connection->report);
}

static enum pump_ruling inspect(struct pump *pump, const uint8_t *data, size_t length)
{
	struct connection *connection = container_of(pump, struct connection, pump);
	struct buf *bytes = &connection->opening_bytes;
	struct host site;

	buf_append(bytes, data, length);
	if (bytes->failed)
		return PUMP_CUT;
	connection->opening = opening_inspect(bytes->data, bytes->length, &site);
	if (connection->opening <= OPENING_PARTIAL)
		return connection->opening == OPENING_PARTIAL ? PUMP_HOLD : PUMP_PASS;
	if (connection->opening == OPENING_NAMED)
		connection->report.site = site;
	buf_free(bytes);

	enum gateway_event event = judge_opening(connection);

	if (event == GATEWAY_CONNECTED)
		return PUMP_OPEN;
	report_end(connection, event);
	return PUMP_CUT;
}

static void on_closed(struct pump *pump)
{
	struct connection *connection = container_of(pump, struct connection, pump);

	if (connection->report.event == GATEWAY_CONNECTED)
		report_end(connection, GATEWAY_CLOSED);
	release(connection);
}

static void start_pumping(struct connection *connection)
{
	static const int on = 1;

	/* The guest's own TCP has already gathered small writes, if its program wants that. */
	setsockopt(connection->server_fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(connection->server_fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	/* The monitor can then give the guest more for each interrupt. */
	setsockopt(connection->guest_fd, SOL_SOCKET, SO_SNDBUF, &(int){ GUEST_SEND_BUFFER },
		   sizeof(int));
	if (pump_start(&connection->pump, connection->owner->loop, connection->guest_fd,
		       connection->server_fd, inspect, on_closed) < 0) {
		connection->report.error = errno;
		refuse(connection, GATEWAY_UNREACHABLE);
		return;
	}
	connection->stage = OPEN;
	connection->report.event = GATEWAY_CONNECTED;
	connection->report.error = 0;
	take_fd(&connection->server_fd);
	announce(connection->owner, &connection->report, take_fd(&connection->guest_fd));
}

/* CONNECTING. */

static void try_next_address(struct connection *connection);

static void end_attempt(struct connection *connection, int error)
{
	stop_waiting(connection);
	connection->report.error = error;
	if (error)
		try_next_address(connection);
	else
		start_pumping(connection);
}

static void on_connect(struct watch *watch, uint32_t events)
{
	int error = EIO;

	getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	end_attempt(container_of(watch, struct connection, watch), error);
}

static void on_connect_timeout(struct timer *timer)
{
	end_attempt(container_of(timer, struct connection, timeout), ETIMEDOUT);
}

static void note_address(struct connection *connection, const struct in6_addr *address)
{
	connection->report.address = (struct host){ .is_address = true, .address = *address };
	ip_format(address, connection->report.address.text);
}

static int start_attempt(struct connection *connection, const struct in6_addr *address)
{
	bool is_last = connection->addresses_tried == connection->lookup.count;
	struct loop *loop = connection->owner->loop;
	union ip_socket_address server;
	socklen_t length = ip_to_socket_address(address, connection->report.port, &server);
	AUTO_CLOSE int fd = socket(server.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);

	if (fd < 0 || (connect(fd, &server.any, length) < 0 && errno != EINPROGRESS) ||
	    watch_start(&connection->watch, loop, fd, EPOLLOUT, on_connect) < 0)
		return -1;
	connection->server_fd = take_fd(&fd);
	timer_start(&connection->timeout, loop, is_last ? CONNECT_TIMEOUT_MS : CONNECT_PATIENCE_MS,
		    on_connect_timeout);
	return 0;
}

static void try_next_address(struct connection *connection)
{
	struct gateway_report *report = &connection->report;

	connection->stage = CONNECTING;
	close_fd(&connection->server_fd);
	while (connection->addresses_tried < connection->lookup.count) {
		const struct in6_addr *address =
			&connection->lookup.addresses[connection->addresses_tried++];

		if (!policy_allows_resolved(&connection->owner->policy, address, report->port))
			continue;
		/* That a server refused says more than that another address has no route. */
		int earlier = report->error;

		note_address(connection, address);
		if (start_attempt(connection, address) == 0)
			return;
		report->error = earlier ?: errno;
	}
	refuse(connection, report->error ? GATEWAY_UNREACHABLE : GATEWAY_DENIED_ADDRESS);
}

/* RESOLVING. */

static bool is_host_allowed(const struct connection *connection)
{
	return policy_allows(&connection->owner->policy, &connection->report.host,
			     connection->report.port);
}

static void on_resolved(struct lookup *lookup)
{
	struct connection *connection = container_of(lookup, struct connection, lookup);

	if (!is_host_allowed(connection)) {
		refuse(connection, GATEWAY_REVOKED);
	} else if (!lookup->count) {
		refuse(connection, GATEWAY_UNRESOLVED);
	} else {
		note_address(connection, &lookup->addresses[0]);
		try_next_address(connection);
	}
}

/* READING. */

static void serve_request(struct connection *connection)
{
	const struct egress_request *request = &connection->request;
	struct host host;

	stop_waiting(connection);
	if (le16toh(request->version) != EGRESS_VERSION || !request->port ||
	    !host_parse(&host, request->host, strnlen(request->host, sizeof(request->host)))) {
		refuse(connection, GATEWAY_BAD_REQUEST);
		return;
	}
	connection->report.host = host;
	connection->report.port = le16toh(request->port);

	if (!is_host_allowed(connection)) {
		refuse(connection, GATEWAY_DENIED_HOST);
	} else if (host.is_address) {
		connection->lookup = (struct lookup){ .addresses = { host.address }, .count = 1 };
		on_resolved(&connection->lookup);
	} else {
		connection->stage = RESOLVING;
		resolver_look_up(&connection->lookup, host.text, on_resolved);
	}
}

static void on_request_bytes(struct watch *watch, uint32_t events)
{
	struct connection *connection = container_of(watch, struct connection, watch);
	size_t missing = sizeof(connection->request) - connection->request_length;
	ssize_t count =
		read(watch->fd, (char *)&connection->request + connection->request_length, missing);

	if (count == (ssize_t)missing)
		serve_request(connection);
	else if (count > 0)
		connection->request_length += count;
	else if (count == 0 || errno != EAGAIN)
		refuse(connection, GATEWAY_BAD_REQUEST);
}

static void on_request_timeout(struct timer *timer)
{
	refuse(container_of(timer, struct connection, timeout), GATEWAY_BAD_REQUEST);
}

void connections_add(struct connections *connections, int fd)
{
	struct connection *connection = connections->count < GATEWAY_CONNECTIONS_MAX ?
						calloc(1, sizeof(*connection)) :
						NULL;

	if (!connection ||
	    watch_start(&connection->watch, connections->loop, fd, EPOLLIN, on_request_bytes) < 0) {
		announce(connections, &(struct gateway_report){ GATEWAY_OVER_LIMIT }, fd);
		close(fd);
		free(connection);
		return;
	}
	connection->owner = connections;
	connection->guest_fd = fd;
	connection->server_fd = -1;
	timer_start(&connection->timeout, connections->loop, REQUEST_TIMEOUT_MS,
		    on_request_timeout);
	LIST_INSERT_HEAD(&connections->list, connection, link);
	connections->count++;
}

/* The earlier stages have their checks still ahead of them. */
static bool is_still_allowed(const struct connection *connection)
{
	const struct gateway_report *report = &connection->report;

	return connection->stage < CONNECTING ||
	       (is_host_allowed(connection) && judge_opening(connection) == GATEWAY_CONNECTED &&
		policy_allows_resolved(&connection->owner->policy, &report->address.address,
				       report->port));
}

void connections_apply(struct connections *connections, struct policy *policy)
{
	policy_free(&connections->policy);
	connections->policy = *policy;
	*policy = (struct policy){ 0 };

	for (struct connection *next, *it = LIST_FIRST(&connections->list); it; it = next) {
		next = LIST_NEXT(it, link);
		if (is_still_allowed(it))
			continue;
		if (it->stage == OPEN) {
			report_end(it, GATEWAY_REVOKED);
			pump_cut(&it->pump);
		} else {
			refuse(it, GATEWAY_REVOKED);
		}
	}
}

void connections_abandon(struct connections *connections)
{
	for (struct connection *next, *it = LIST_FIRST(&connections->list); it; it = next) {
		next = LIST_NEXT(it, link);
		if (it->stage == OPEN)
			pump_cut(&it->pump);
	}
}
