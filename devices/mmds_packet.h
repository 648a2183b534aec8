/* The frames that the metadata service reads and writes. They are all in the monitor's memory. */
#pragma once

#include <net/ethernet.h>
#include <netinet/tcp.h>

#include "base/compiler.h"

/* The most that a segment of ours carries, so that its frame fits in ETH_FRAME_LEN. */
#define MMDS_MSS 1460
/* The most that the three headers can take, with options. */
#define MMDS_HEADERS_MAX (ETH_HLEN + 60 + 60)
/* Room for a frame of ours that has no data. */
#define MMDS_SHORT_FRAME_MAX ETH_ZLEN

/* The two ends of a connection, less the service's address. */
struct mmds_flow {
	uint8_t guest_mac[ETH_ALEN];
	uint32_t guest_address;
	uint16_t guest_port;
	uint16_t service_port;
};

struct mmds_segment {
	uint32_t sequence;
	uint32_t ack;
	uint8_t flags; /* TH_* */
	uint16_t window;
	uint16_t mss; /* the option, or 0 */
	const uint8_t *data;
	size_t length;
};

enum mmds_packet_kind {
	MMDS_PACKET_MALFORMED,
	MMDS_PACKET_OTHER,
	MMDS_PACKET_ARP_REQUEST, /* fills in the flow's MAC and address */
	MMDS_PACKET_TCP,	 /* fills in the flow and the segment */
};

/*
 * Whether a frame that starts with these bytes has to be kept from the host: it is ARP or IPv4 for
 * the address, under any number of VLAN tags, or it could turn out to be. `checksum_offset` is
 * where the host is asked to write a checksum into it, or SIZE_MAX.
 */
bool mmds_packet_is_for(uint32_t address, const uint8_t *start, size_t length,
			size_t checksum_offset);
/*
 * Checksums are not verified: no wire has been crossed, and a guest may leave them to its device.
 */
enum mmds_packet_kind mmds_packet_parse(uint32_t address, const uint8_t *frame, size_t length,
					struct mmds_flow *flow, struct mmds_segment *segment);

/* These two write a frame from the service at that address, and return its length. */
size_t mmds_packet_write_arp_reply(uint8_t *frame, uint32_t address, const struct mmds_flow *flow);
size_t mmds_packet_write_tcp(uint8_t *frame, uint32_t address, const struct mmds_flow *flow,
			     const struct mmds_segment *segment);
