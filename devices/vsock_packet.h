/* vsock packets, as they lie in the guest's buffers. */
#pragma once

#include <linux/virtio_vsock.h>
#include <sys/types.h>

#include "base/metrics.h"
#include "devices/virtq_stock.h"

#define VSOCK_PAYLOAD_MAX (64 * KIB)

struct vsock_counts {
	metric rx_bytes_count;
	metric tx_bytes_count;
	metric rx_packets_count;
	metric tx_packets_count;
	metric conns_added;
	metric conns_killed; /* given up by the device, and not closed by either end */
	metric conns_removed;
	metric muxer_event_fails; /* the listener could not accept */
	metric conn_event_fails;  /* a socket could not be watched */
	metric tx_flush_fails;
	metric tx_write_fails;
	metric rx_read_fails;
};

/* What tells one connection from another. */
struct vsock_ports {
	uint32_t host;
	uint32_t guest;
};

/* A header, in the host's byte order. */
struct vsock_packet {
	struct vsock_ports ports;
	bool is_stream;
	uint16_t op;
	uint32_t flags;
	uint32_t window;    /* how many bytes its sender can hold... */
	uint32_t forwarded; /* ...and how many it has passed on so far, modulo 2^32 */
};

/*
 * Reads a header, and leaves the cursor over the payload. False for a packet that is to be dropped:
 * one that is not from this guest to the host, or a malformed one, after which the device needs a
 * reset.
 */
MUST_CHECK bool vsock_packet_parse(struct virtio_dev *dev, struct iov_cursor *buffers,
				   struct vsock_packet *packet);

/* These two need a stock that is not empty. This one sends a packet with no payload. */
void vsock_packet_send(struct virtq_stock *rx, const struct vsock_packet *packet);
/*
 * Reads from a socket once, up to `limit` bytes, and sends them in as many packets as that takes.
 * Returns what read() would.
 */
MUST_CHECK ssize_t vsock_packet_send_from(struct virtq_stock *rx, const struct vsock_packet *packet,
					  int fd, size_t limit);
