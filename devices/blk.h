/* virtio-blk on a file or a block device of the host, with or without layers on it. */
#pragma once

#include <limits.h>

#include "base/formats/layer_chain.h"
#include "base/text_list.h"
#include "devices/rate_limiter.h"
#include "devices/virtio.h"

enum blk_cache {
	BLK_CACHE_UNSAFE,
	BLK_CACHE_WRITEBACK, /* the guest can flush, and the host then syncs */
};

enum blk_engine {
	BLK_ENGINE_SYNC,
	BLK_ENGINE_ASYNC, /* io_uring */
};

struct blk_config {
	char id[DEVICE_ID_SIZE];
	bool is_root;
	bool read_only;
	enum blk_cache cache;
	enum blk_engine engine;
	struct limiter_config limits;
	char partuuid[64];    /* empty if the root file system is the whole drive */
	struct buf layers;    /* a text list, bottom up; with any, `path` is only read */
	struct layer_pin pin; /* the contents that a snapshot expects */
	char path[PATH_MAX];
};

/* `replaced` is the drive that this one is to succeed, or NULL. Returns NULL after a failure. */
MUST_CHECK struct virtio_dev *blk_open(const struct blk_config *config,
				       const struct virtio_dev *replaced, struct error *err);
/* For the end of the machine: keeps the unflushed writes that a Writeback layer would drop. */
void blk_settle(struct virtio_dev *dev);

/*
 * The control thread calls these two, which keep `config` true. For the first, the drive is paused
 * and drained; it opens the file anew even if the path is the same, and tells the guest the size.
 */
MUST_CHECK int blk_swap_file(struct virtio_dev *dev, struct blk_config *config, const char *path,
			     struct error *err);
void blk_update_limits(struct virtio_dev *dev, struct blk_config *config,
		       const struct limiter_config *change);

extern const struct metric_field blk_metrics[];
