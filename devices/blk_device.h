/* The block device itself. For devices/blk*.c alone. */
#pragma once

#include <linux/virtio_blk.h>

#include "devices/blk_uring.h"

/* Of the requests of one kind that succeeded. */
struct blk_tally {
	metric count;
	metric bytes;
	struct metric_span time;
};

struct blk_counts {
	struct blk_tally reads, writes, flushes;
	metric no_avail_buffer;
	metric execute_fails;	   /* requests that make no sense */
	metric invalid_reqs_count; /* those that are not supported, or that the host failed */
	metric io_engine_throttled_events;
	metric remaining_reqs_count;
	metric update_count;
	metric update_fails;
};

struct blk_request {
	SLIST_ENTRY(blk_request) link;
	uint32_t reply_size;	 /* what it writes before the status, if it succeeds */
	struct blk_tally *tally; /* NULL unless it is a read, a write or a flush */
	uint32_t bytes;
	uint64_t begun;
	struct blk_job job;
	struct virtq_request chain;
};

struct blk {
	struct virtio_dev dev;
	struct virtio_blk_config config;
	struct blk_disk disk;
	struct layer_file next_layer; /* has a path while a freeze is only prepared */
	struct timer next_turn;
	struct rate_limiter limiter;
	struct blk_counts counts;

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
