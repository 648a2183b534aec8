/*
 * Merges layers into one tar stream, in which every path comes once, after its parent, and every
 * hard link after its file. It only reads and writes the descriptors that it is given.
 *
 * Each layer is read twice. The first pass checks its digests and applies its entries to a tree.
 * The second copies the contents of the files that are left, so nothing is ever unpacked.
 */
#pragma once

#include "sandbox/image/importer/stream.h"

struct layer {
	struct blob blob;
	/* Of its inflated bytes. Without one it is a plain root, where no name is a whiteout. */
	struct digest diff_id;
};

typedef void merge_progress(unsigned int percent);

/* The lowest layer comes first. `progress` may be NULL. */
MUST_CHECK int merge_layers(struct layer *layers, size_t count, int output_fd,
			    merge_progress *progress, struct error *err);
