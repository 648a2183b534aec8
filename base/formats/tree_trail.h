/* What the two ends of base/formats/tree.h share. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "base/buf.h"

struct file_id {
	dev_t device;
	ino_t inode;
};

/* For tsearch(). */
static inline int file_id_compare(const void *one, const void *other)
{
	const struct file_id *a = one, *b = other;

	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	return (a->inode > b->inode) - (a->inode < b->inode);
}

/* Where a walk is: the path, and what the walker keeps for each directory on it. */
struct trail {
	struct buf path; /* text */
	struct buf levels;
};

static inline void trail_start(struct trail *trail, const char *path)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	buf_printf(&trail->path, "%s", path);
}

static inline const char *trail_path(const struct trail *trail)
{
	return trail->path.failed ? "a file" : (const char *)trail->path.data;
}

/* Cuts the path back to a directory's, and adds the name unless that is NULL. */
static inline void trail_move(struct trail *trail, size_t directory_length, const char *name)
{
	trail->path.length = directory_length;
	buf_printf(&trail->path, "%s%s", name ? "/" : "", name ?: "");
}

/* Levels are all of one size. This is NULL above the top. */
static inline void *trail_level(const struct trail *trail, size_t size)
{
	return trail->levels.length ? trail->levels.data + trail->levels.length - size : NULL;
}

MUST_CHECK static inline bool trail_push(struct trail *trail, const void *level, size_t size)
{
	buf_append(&trail->levels, level, size);
	return !trail->levels.failed;
}

static inline void trail_pop(struct trail *trail, size_t size)
{
	trail->levels.length -= size;
}

static inline void trail_free(struct trail *trail)
{
	buf_free(&trail->path);
	buf_free(&trail->levels);
}
