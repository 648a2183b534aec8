/*
 * The writable disk of a sandbox or a snapshot: a blank file system with copy-on-write layers on
 * it. Each layer is a file of the entry, named for the generations that it stands for. Those that
 * will never change are read-only, and any number of entries may have links to them.
 */
#pragma once

#include "base/formats/layer_chain.h"
#include "sandbox/store.h"

#define BLANK_DISK_FILE "disk.img"
#define LAYER_NAME_SIZE 32

/* Bottom up. */
struct layers {
	unsigned int count;
	struct layer_name {
		uint32_t first, last;
		char file[LAYER_NAME_SIZE];
	} names[LAYERS_MAX];
};

MUST_CHECK int layers_list(const struct entry *entry, struct layers *layers, struct error *err);
/* Waits until no monitor is left that could write to them. */
MUST_CHECK int layers_wait_for_writer(const struct entry *entry, struct error *err);
/* Lists them after a crash at any moment, and ends the list with one that can be written to. */
MUST_CHECK int layers_recover(struct entry *entry, struct layers *layers, struct error *err);

/* Adds an empty file on top, and takes the top away. */
MUST_CHECK int layers_push(struct entry *entry, struct layers *layers, struct error *err);
MUST_CHECK int layers_pop(struct entry *entry, struct layers *layers, struct error *err);
/* Takes it away only if the monitor to which it was lent has not moved to it, or has moved back. */
MUST_CHECK int layers_drop_unused_top(struct entry *entry, struct layers *layers,
				      struct error *err);

static inline const char *layers_top(const struct layers *layers)
{
	return layers->names[layers->count - 1].file;
}

/* Gives `to` the blank disk and the lowest `count` layers. */
MUST_CHECK int layers_share(const struct entry *from, const struct layers *layers,
			    unsigned int count, struct entry *to, struct error *err);
/* Makes one of the lowest `count`. Other entries keep those that they have. */
MUST_CHECK int layers_merge(struct entry *entry, struct layers *layers, unsigned int count,
			    struct error *err);
/* Deletes them all, and the blank disk. */
MUST_CHECK int layers_delete(struct entry *entry, struct error *err);
/* What they take of the host's disk, whether or not they are shared. */
uint64_t layers_bytes(const struct entry *entry, const struct layers *layers);
