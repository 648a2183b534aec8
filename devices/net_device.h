/* The network device itself. For devices/net*.c alone. */
#pragma once

#include <linux/virtio_net.h>

#include "devices/net.h"
#include "devices/virtq_stock.h"

enum direction {
	RX, /* to the guest */
	TX,
	QUEUE_COUNT
};

struct net_counts {
	metric packets[QUEUE_COUNT];
	metric transfers[QUEUE_COUNT]; /* the same, for a second key */
	metric bytes[QUEUE_COUNT];     /* with virtio's headers, as the limiters count them */
	metric no_buffer[QUEUE_COUNT];
	metric rx_tap_event_count;
	metric rx_fails;
	metric tap_read_fails;
	metric tap_write_fails;
	metric tx_malformed_frames;
	metric tx_spoofed_mac_count;
	metric tx_remaining_reqs_count;
	struct metric_span tap_write_agg;
};

struct net {
	struct virtio_dev dev;
	struct virtio_net_config config;
	char tap_name[IFNAMSIZ];
	int tap_fd;
	struct watch tap;
	struct timer next_tx_turn;
	unsigned int offloads[QUEUE_COUNT]; /* the TUN_F_* that were negotiated */
	struct rate_limiter limiters[QUEUE_COUNT];
	struct net_counts counts;
	struct virtq_stock rx;
};
