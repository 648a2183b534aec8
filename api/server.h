/*
 * The API's HTTP server. It runs on the control loop, serves one request at a time and never waits
 * for a client. An idle connection holds no buffer, and may stay open for ever.
 */
#pragma once

#include "api/monitor.h"
#include "base/listener.h"

#define SERVER_CONNECTIONS_MAX 256
/* How long a client has to finish a request that it has begun, or to take a reply. */
#define SERVER_STALL_S 10

struct server {
	struct monitor *monitor;
	size_t body_max;

	/* The server's own. */
	struct listener listener;
	unsigned int connection_count;
};

/* The socket takes connections from the moment that it can be seen. It is never removed. */
MUST_CHECK int server_listen(struct server *server, const char *path, struct error *err);
