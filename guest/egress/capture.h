/*
 * The sockets that catch the guest's TCP, in the outside namespace.
 *
 * A BPF program steers connections for every address and port to one listener. Were that all, each
 * connect() would succeed. So the listener drops a SYN that is not marked, and a tap shows it to
 * the agent instead, which asks the host, and then sends it again with the mark, or refuses it. The
 * kernel does the rest of TCP.
 */
#pragma once

#include "base/error.h"
#include "guest/egress/packet.h"

struct capture {
	int tap_fd; /* reads first packets, from their IP header on */
	int listener_fd;
	int raw_v4_fd, raw_v6_fd;
};

MUST_CHECK int capture_open(struct capture *capture, struct error *err);

/* Sends a packet with the mark. It is lost if it cannot be sent, as on any network. */
void capture_send(const struct capture *capture, const struct packet *packet);
