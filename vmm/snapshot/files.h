/*
 * The two files of a snapshot, from opening to commit. Both are written and synced beside their
 * paths before either is renamed. The exception is a diff for a memory file that exists: that is
 * merged into the file itself, unless something else depends on it.
 */
#pragma once

#include "base/staged_file.h"
#include "vmm/ram.h"
#include "vmm/snapshot.h"

struct snapshot_files {
	struct staged_file state;
	struct staged_file memory; /* stays closed for a merge in place */
	int base_fd;		   /* the memory file that a diff goes onto, or -1 */
};

struct snapshot_contents {
	struct buf state;
	const struct ram *ram;
	uint64_t *dirty;       /* NULL if they are not tracked */
	uint64_t stamp_offset; /* of the page that marks the memory as this snapshot's */
};

/* Call snapshot_files_close() afterwards whether this fails or not. */
MUST_CHECK int snapshot_files_open(struct snapshot_files *files,
				   const struct snapshot_target *target, uint64_t memory_size,
				   struct error *err);
/* Refuses to save over a file of the machine's own. Its new top layers must exist by now. */
MUST_CHECK int snapshot_files_check_apart(const struct snapshot_target *target,
					  const struct vm_spec *spec, struct error *err);
/* The slow part, which a forked writer may do. */
MUST_CHECK int snapshot_files_write(const struct snapshot_files *files,
				    const struct snapshot_target *target,
				    const struct snapshot_contents *contents, struct error *err);
MUST_CHECK int snapshot_files_commit(struct snapshot_files *files, struct error *err);
/* Discards what was not committed. */
void snapshot_files_close(struct snapshot_files *files);
