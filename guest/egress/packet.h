/* The few IP packets that the agent handles itself. No I/O. */
#pragma once

#include "base/ip_address.h"

/* Room for the longest headers of IP and TCP, and for ICMP's before them. */
#define PACKET_MAX 192

struct endpoint {
	struct in6_addr address;
	uint16_t port;
};

/* The first packet of an exchange: a TCP SYN or an ICMP echo request. */
struct packet {
	uint8_t bytes[PACKET_MAX];
	size_t length;

	struct endpoint from, to;
	bool is_syn;
	uint32_t sequence;
};

enum packet_refusal {
	PACKET_PROHIBITED,  /* connect() fails with EHOSTUNREACH, or EACCES over IPv6 */
	PACKET_PORT_CLOSED, /* with ECONNREFUSED */
	PACKET_NO_HOST,	    /* with EHOSTUNREACH */
};

/*
 * Fills in the rest from `bytes` and `length`, or is false for any other packet. A SYN is made fit
 * to be sent again: it loses any data, and gets the checksum that its sender left to the hardware.
 */
MUST_CHECK bool packet_parse(struct packet *packet);

/* Makes the ICMP error that answers it. */
void packet_refuse(const struct packet *packet, enum packet_refusal why, struct packet *refusal);
