/* A drive with layers, driven by jobs under either engine, without a virtio device. */
#pragma once

#include "devices/blk_uring.h"
#include "tests/unit/unit.h"

struct rig {
	struct blk_config config; /* its base is the file "base" */
	struct blk_disk disk;
	struct blk_uring uring;
};

/* A sparse file, with bytes that depend on the seed in its first `filled`. */
void rig_make_base(const char *path, uint64_t size, size_t filled, uint64_t seed);
void rig_copy_file(const char *from, const char *to);
uint64_t rig_file_size(const char *path);

/* `layers` is their paths, with spaces between them. The rest of the configuration is kept. */
MUST_CHECK int rig_open(struct rig *rig, const char *layers);
void rig_close(struct rig *rig);

/* Cuts a range into `pieces` jobs, which the Async engine runs at once. Returns an errno, or 0. */
int rig_run(struct rig *rig, enum blk_op op, uint64_t offset, void *data, uint64_t length,
	    unsigned int pieces);
void rig_write(struct rig *rig, uint64_t offset, size_t length, uint64_t seed);
/* Asserts that it holds what rig_write() writes for that seed, or for seed 0, zeroes. */
void rig_expect(struct rig *rig, uint64_t offset, size_t length, uint64_t seed);

/* The first two steps of a freeze; and all of them. */
struct layer_pin rig_switch(struct rig *rig, const char *path);
struct layer_pin rig_freeze(struct rig *rig, const char *path);
