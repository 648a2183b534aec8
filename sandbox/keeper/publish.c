#include "sandbox/keeper/publish.h"

#include <endian.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/pump.h"
#include "base/text.h"
#include "guest/egress/protocol.h"
#include "sandbox/audit/services.h"
#include "sandbox/keeper/dial.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

/* With the gateway's, this leaves a quarter of vsock's connections to commands. More must wait. */
#define VISITS_MAX 250

struct port {
	LIST_ENTRY(port) link;
	struct listener listener;
	uint16_t guest_port;
};

struct visit {
	LIST_ENTRY(visit) link;
	int client_fd, guest_fd; /* until the pump has them */
	uint16_t guest_port;
	struct watch answer;
	struct pump pump;
};

static struct {
	struct keeper *keeper;
	LIST_HEAD(, port) ports;
	LIST_HEAD(, visit) visits;
	unsigned int visit_count;
} publish;

static void pace(void)
{
	struct port *port;

	LIST_FOREACH(port, &publish.ports, link)
		listener_hold(&port->listener, publish.visit_count >= VISITS_MAX);
}

static void release(struct visit *visit)
{
	audit_visit(&publish.keeper->trail, visit->guest_port,
		    visit->pump.ends[PUMP_CLIENT].delivered,
		    visit->pump.ends[PUMP_SERVER].delivered);
	watch_stop(&visit->answer);
	close_fd(&visit->client_fd);
	close_fd(&visit->guest_fd);
	LIST_REMOVE(visit, link);
	free(visit);
	publish.visit_count--;
	pace();
}

static void on_closed(struct pump *pump)
{
	release(container_of(pump, struct visit, pump));
}

static void on_answer(struct watch *watch, uint32_t events)
{
	struct visit *visit = container_of(watch, struct visit, answer);
	enum dial_answer answer = dial_take_answer(watch->fd);

	if (answer == DIAL_REFUSED)
		release(visit);
	if (answer != DIAL_ACCEPTED)
		return;
	watch_stop(watch);
	if (pump_start(&visit->pump, &publish.keeper->loop, visit->client_fd, visit->guest_fd, NULL,
		       on_closed) < 0)
		release(visit);
	else
		visit->client_fd = visit->guest_fd = -1;
}

static int dial_guest(uint16_t port)
{
	const struct egress_request request = { htole16(EGRESS_VERSION), htole16(port) };

	return dial_begin(&publish.keeper->machine, EGRESS_VSOCK_PORT, &request, sizeof(request));
}

static void accept_client(struct listener *listener)
{
	const struct port *port = container_of(listener, struct port, listener);
	AUTO_CLOSE int fd = listener_accept(listener, SOCK_NONBLOCK);
	struct visit *visit = fd < 0 ? NULL : malloc(sizeof(*visit));

	if (!visit)
		return;
	*visit = (struct visit){ .client_fd = take_fd(&fd),
				 .guest_fd = dial_guest(port->guest_port),
				 .guest_port = port->guest_port };
	LIST_INSERT_HEAD(&publish.visits, visit, link);
	publish.visit_count++;
	if (watch_start(&visit->answer, listener->watch.loop, visit->guest_fd, EPOLLIN, on_answer) <
	    0)
		release(visit);
	pace();
}

static int open_port(uint16_t host_port, uint16_t guest_port)
{
	const struct sockaddr_in address = { AF_INET,
					     htons(host_port),
					     { htonl(INADDR_LOOPBACK) } };
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const int on = 1;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return -1;

	AUTO_FREE struct port *port = calloc(1, sizeof(*port));

	if (!port || listener_start(&port->listener, &publish.keeper->loop, fd, accept_client) < 0)
		return -1;
	take_fd(&fd);
	port->guest_port = guest_port;
	LIST_INSERT_HEAD(&publish.ports, port, link);
	port = NULL;
	return 0;
}

int publish_open(struct keeper *keeper, struct error *err)
{
	const json_t *list = json_object_get(sandbox_spec(keeper->sandbox), "publish");

	publish.keeper = keeper;
	for (size_t i = 0; i < json_array_size(list); i++) {
		uint16_t host_port = (uint16_t)record_number(json_array_get(list, i), "host_port");

		if (open_port(host_port,
			      (uint16_t)record_number(json_array_get(list, i), "guest_port")) < 0)
			return error_errno(err, "--publish: cannot listen on 127.0.0.1:%u",
					   host_port);
	}
	return 0;
}

void publish_cut(struct keeper *keeper)
{
	for (struct visit *next, *visit = LIST_FIRST(&publish.visits); visit; visit = next) {
		next = LIST_NEXT(visit, link);
		if (visit->client_fd < 0)
			pump_cut(&visit->pump);
		else
			release(visit);
	}
}

void publish_close(void)
{
	for (struct port *next, *port = LIST_FIRST(&publish.ports); port; port = next) {
		next = LIST_NEXT(port, link);
		listener_stop(&port->listener);
		close(port->listener.watch.fd);
		free(port);
	}
	LIST_INIT(&publish.ports);
}
