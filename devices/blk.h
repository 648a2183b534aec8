/* virtio-blk on a file or a block device of the host. */
#pragma once

#include <limits.h>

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
	char partuuid[64]; /* empty if the root file system is the whole drive */
	char path[PATH_MAX];
};

/* Returns NULL after a failure. */
MUST_CHECK struct virtio_dev *blk_open(const struct blk_config *config, struct error *err);
