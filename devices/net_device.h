/* The network device itself. For devices/net*.c alone. */
#pragma once

#include <linux/virtio_net.h>

#include "devices/net.h"
#include "devices/virtq_stock.h"

/* In each direction, before the other devices of the thread get their turn. */
#define NET_FRAMES_PER_TURN 64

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
	struct mmds *mmds; /* NULL on an interface without the metadata service */
	struct mmds_link *mmds_link;
	struct timer mmds_turn;
};

static inline struct net *to_net(const struct virtio_dev *dev)
{
	return container_of((struct virtio_dev *)dev, struct net, dev);
}

/* Whether `rx` holds buffers for the largest frame that the guest should expect. */
bool net_has_room(struct net *net);
/* Completes the buffers that a frame has been put into. The length counts the header. */
void net_deliver_frame(struct net *net, struct virtio_net_hdr_v1 header, size_t length);
