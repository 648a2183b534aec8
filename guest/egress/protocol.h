/*
 * How a TCP connection crosses vsock, as docs/egress.md describes. Each has a stream of its own.
 * An agent lives on in snapshots, so nothing here changes once it is released.
 *
 * Outwards, the guest dials the host's port, sends a request, and waits for a verdict of one byte.
 * Inwards, the host dials the guest's port and sends a request that names no host; there is no
 * verdict, and the stream is closed if nothing listens. The connection's own bytes follow.
 */
#pragma once

#include <stdint.h>

#define EGRESS_VSOCK_PORT 1025
#define EGRESS_VERSION 1

struct egress_request {
	uint16_t version; /* little-endian, like the port */
	uint16_t port;
	char host[256]; /* a name or the text of an address, padded with NULs */
};

enum egress_verdict {
	EGRESS_CONNECTED,
	EGRESS_DENIED,
	EGRESS_REFUSED, /* by the server */
	EGRESS_UNREACHABLE,
};
