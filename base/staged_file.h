/*
 * Replaces a file all at once or not at all. The new contents go to PATH.partial, which is renamed
 * over PATH when it is whole. Whoever has the old file open or mapped keeps the old contents.
 */
#pragma once

#include <limits.h>

#include "base/error.h"

#define STAGED_SUFFIX ".partial"

/* All zeroes is one that has not been opened. */
struct staged_file {
	enum {
		STAGED_CLOSED,
		STAGED_BESIDE,
		STAGED_IN_PLACE,
	} state;
	int fd; /* empty at first; the caller writes and syncs it */
	char path[PATH_MAX];
};

/*
 * A symbolic link is followed. An empty file is filled in place: it has nothing to lose, and is how
 * a jail is given somewhere to write, by a bind or a hard link that a rename would cut.
 */
MUST_CHECK int staged_open(struct staged_file *file, const char *path, struct error *err);
/* Renames it, durably. */
MUST_CHECK int staged_commit(struct staged_file *file, struct error *err);
/* Discards what was not committed. */
void staged_close(struct staged_file *file);
/* Closes it, and leaves what was written where it is. */
void staged_keep(struct staged_file *file);
