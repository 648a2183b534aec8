/* virtio-net on a TAP device of the host. */
#pragma once

#include <net/if.h>

#include "devices/rate_limiter.h"
#include "devices/virtio.h"

struct mmds;

struct net_mac {
	bool is_set;
	uint8_t bytes[6];
};

struct net_config {
	char id[DEVICE_ID_SIZE];
	char tap_name[IFNAMSIZ];
	struct net_mac mac;
	uint16_t mtu; /* 0 leaves it to the guest */
	struct limiter_config rx_limits;
	struct limiter_config tx_limits;
};

/*
 * Returns NULL after a failure. `replaced` is the interface that this one is to take the place of,
 * or NULL: a TAP can be opened only once, so if both name the same one they share it.
 */
MUST_CHECK struct virtio_dev *net_open(const struct net_config *config,
				       const struct virtio_dev *replaced, struct error *err);
/* The control thread calls this, which keeps `config` true. */
void net_update_limits(struct virtio_dev *dev, struct net_config *config,
		       const struct limiter_config *rx_change,
		       const struct limiter_config *tx_change);

extern const struct metric_field net_metrics[];

/* Gives an interface that is not attached yet the metadata service, or with NULL takes it away. */
void net_set_mmds(struct virtio_dev *dev, struct mmds *mmds);
bool net_has_mmds(const struct virtio_dev *dev);
