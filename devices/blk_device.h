/* The block device itself. For devices/blk*.c alone. */
#pragma once

#include <linux/virtio_blk.h>

#include "devices/blk_uring.h"

struct blk_request {
	SLIST_ENTRY(blk_request) link;
	uint32_t reply_size; /* what it writes before the status, if it succeeds */
	struct blk_job job;
	struct virtq_request chain;
};

struct blk {
	struct virtio_dev dev;
	struct virtio_blk_config config;
	struct blk_disk disk;
	struct layer_file next_layer; /* has a path while a freeze is only prepared */
	struct timer next_turn;

	bool is_async;
	struct blk_uring uring;
	struct watch completions;

	/* Requests join the idle list only when it runs dry, so the rest are never touched. */
	SLIST_HEAD(, blk_request) idle;
	unsigned int pool_used;
	unsigned int pool_size;
	struct blk_request pool[];
};

static inline struct blk *to_blk(const struct virtio_dev *dev)
{
	return container_of((struct virtio_dev *)dev, struct blk, dev);
}
