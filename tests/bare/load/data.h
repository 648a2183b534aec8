/* What the loads move. Their ends on the host make it and check it in the same way. */
#pragma once

#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/tcp.h>
#include <linux/virtio_net.h>

#include "base/compiler.h"

/* Each page of a disk or a stream starts with a stamp, which tells where it belongs. */
#define PAGE_SIZE (4 * KIB)
#define STAMP_FACTOR 0x9e3779b97f4a7c15

struct stamp {
	uint64_t value;
} PACKED;

/* Over the stamps that lie wholly in `length` bytes from `position`, as offsets from there. */
#define FOR_EACH_STAMP(offset, position, length)                                                   \
	for (uint64_t offset = -(position) % PAGE_SIZE; offset + sizeof(struct stamp) <= (length); \
	     offset += PAGE_SIZE)

static inline uint64_t stamp_at(uint64_t position)
{
	return (position / PAGE_SIZE + 1) * STAMP_FACTOR;
}

static inline void stamp(uint8_t *data, uint64_t position, uint64_t length)
{
	FOR_EACH_STAMP(offset, position, length)
		((struct stamp *)(data + offset))->value = stamp_at(position + offset);
}

static inline bool is_stamped(const uint8_t *data, uint64_t position, uint64_t length)
{
	FOR_EACH_STAMP(offset, position, length)
		if (((const struct stamp *)(data + offset))->value != stamp_at(position + offset))
			return false;
	return true;
}

#define SHUFFLE_FACTOR 40503 /* odd */

/* Of the Nth operation. Triangular numbers visit every remainder of a power of two. */
static inline uint64_t disk_place(uint64_t n, uint64_t place_count, bool is_random)
{
	n %= place_count;
	return is_random ? n * (n + 1) / 2 * SHUFFLE_FACTOR % place_count : n;
}

/* The payload of the Nth frame in each direction is at position N times this. */
#define FRAME_STRIDE (64 * KIB)
#define SEGMENT_SIZE 1460
#define PROTOCOL_TCP 6

struct frame_head {
	struct ethhdr ethernet;
	struct iphdr ip;
	struct tcphdr tcp;
} PACKED;

/* Enough of TCP for the host's offloads. It is for no interface of the host, which ignores it. */
static inline struct frame_head frame_head(uint64_t payload_size)
{
	return (struct frame_head){
		.ethernet = { { 2, 0, 0, 0, 0, 1 },
			      { 2, 0, 0, 0, 0, 2 },
			      __builtin_bswap16(ETH_P_IP) },
		.ip = { .version = 4,
			.ihl = sizeof(struct iphdr) / 4,
			.tot_len = __builtin_bswap16(sizeof(struct frame_head) - ETH_HLEN +
						     payload_size),
			.protocol = PROTOCOL_TCP },
		.tcp.doff = sizeof(struct tcphdr) / 4,
	};
}

/* The checksum is left to the receiver, as is cutting a large frame into segments. */
static inline struct virtio_net_hdr frame_offloads(uint64_t payload_size)
{
	bool is_large = payload_size > SEGMENT_SIZE;

	return (struct virtio_net_hdr){
		.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
		.csum_start = offsetof(struct frame_head, tcp),
		.csum_offset = offsetof(struct tcphdr, check),
		.gso_type = is_large ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_NONE,
		.gso_size = is_large ? SEGMENT_SIZE : 0,
		.hdr_len = is_large ? sizeof(struct frame_head) : 0,
	};
}
