/*
 * The network of a sandbox, from the inside. The guest gets an eth0 with a default route. Its other
 * end is in a network namespace that only this process can see, where every address is local:
 *
 *	a program ── eth0 ═ veth ═ DNS: each name gets an address of its own    (names.h, dns.h)
 *	                           TCP: one listener takes every connection     (capture.h)
 *	                                 └── vsock ── the host's gateway        (outbound.h)
 *
 * So the guest's own routes and firewall are its own to change, as a container engine does. None of
 * this is a defence: no packet can leave a sandbox, and the host decides on each stream.
 */
#pragma once

#include "base/loop.h"

/*
 * Returns a non-blocking stream to the gateway, whose connect() may be in progress, or -1. A wide
 * one downloads faster, and holds more of the guest's memory when its reader stalls.
 */
typedef int egress_dialler(bool wide);

/* Makes the network, and serves it for good. SIGPIPE must be blocked by the time the loop runs. */
MUST_CHECK int egress_start(struct loop *loop, egress_dialler *dial, struct error *err);

/* For a stream from the host: joins it to the port that it asks for, and takes the descriptor. */
void egress_serve_inbound(struct loop *loop, int fd);

#define EGRESS_RESOLV_CONF "/etc/resolv.conf"
extern const char egress_resolv_conf[];

/* All of that on vsock, with an /etc/resolv.conf to match. */
MUST_CHECK int egress_start_on_vsock(struct loop *loop, struct error *err);
