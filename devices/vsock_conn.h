/*
 * One connection: a stream with the guest at one end and a Unix socket at the other.
 *
 * Nothing is queued for the guest. A connection only remembers what it owes, and makes the packet
 * when a receive buffer is there; data stays in the socket until then. The functions here change a
 * connection's state and no more: after each, its owner asks what it now waits for.
 *
 *   host dials:   GREETING -> CONNECTING -.         .-> CLOSING --.
 *                                          +-> OPEN +             +-> RESETTING -> DRAINING
 *   guest dials:              DIALLING ---'         '-------------'
 *
 * A failure leads to RESETTING from any state that the guest knows of; the guest's own RST leads
 * straight to DRAINING.
 */
#pragma once

#include "base/loop.h"
#include "devices/vsock_backlog.h"
#include "devices/vsock_packet.h"

#define VSOCK_GREETING_MAX 32

enum vsock_conn_state {
	VSOCK_UNUSED,
	VSOCK_GREETING,	  /* the host's client has yet to name a port */
	VSOCK_CONNECTING, /* the guest has yet to accept */
	VSOCK_DIALLING,	  /* the host's listener has yet to have room */
	VSOCK_OPEN,	  /* in one direction at least */
	VSOCK_CLOSING,	  /* the host has closed, and the guest has yet to confirm with RST */
	VSOCK_RESETTING,  /* the guest is owed RST */
	VSOCK_DRAINING,	  /* the guest is gone; the host gets what it sent before */
};

struct vsock_conn {
	enum vsock_conn_state state;
	struct vsock_ports ports;
	int fd;
	struct watch watch;
	struct vsock_backlog backlog;
	struct vsock_counts *counts;

	uint16_t owed_op; /* REQUEST, RESPONSE or CREDIT_UPDATE; or 0 */
	bool readable;
	uint8_t burst_reads;
	bool hung_up;
	bool lost_data; /* the host closed on something that the guest sent */
	bool asked_for_credit;

	/* VIRTIO_VSOCK_SHUTDOWN_*: what each end has stopped, and what the other was told of it. */
	uint8_t guest_shut, guest_shut_told;
	uint8_t host_shut, host_shut_told;

	/* Byte counts, modulo 2^32. */
	uint32_t sent;
	uint32_t guest_window;
	uint32_t guest_forwarded;
	uint32_t forwarded, forwarded_told;

	uint8_t greeting_length;
	char greeting[VSOCK_GREETING_MAX];
};

/* What can happen to a connection. */
void vsock_conn_on_socket(struct vsock_conn *conn, uint32_t events);
void vsock_conn_on_packet(struct vsock_conn *conn, const struct vsock_packet *packet,
			  struct iov_cursor payload);
/* The host's listener has taken a connection that was DIALLING. */
void vsock_conn_on_dialled(struct vsock_conn *conn, int fd);
/* Gives the connection up. What the guest has sent still reaches the host. */
void vsock_conn_abort(struct vsock_conn *conn);
/* Sends the guest one packet, or one read's worth of them. The stock must not be empty. */
void vsock_conn_take_turn(struct vsock_conn *conn, struct virtq_stock *rx);

/* What it waits for. */
bool vsock_conn_wants_turn(const struct vsock_conn *conn);
uint32_t vsock_conn_wanted_events(const struct vsock_conn *conn);
/* Whether a step of the handshake is outstanding, which should not take long. */
bool vsock_conn_awaits_answer(const struct vsock_conn *conn);
bool vsock_conn_has_guest(const struct vsock_conn *conn);
bool vsock_conn_needs_socket(const struct vsock_conn *conn);
