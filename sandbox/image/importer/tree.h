/*
 * A file system in memory, without the contents of its files, which layers change in turn. As in a
 * real one, names lead to inodes, so a hard link keeps its file whatever becomes of the first name.
 * No path leaves it: `..` is refused, and symbolic links resolve as they would after a chroot.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"

struct xattr {
	struct xattr *next;
	const char *name;
	const void *value;
	size_t size;
};

struct attributes {
	mode_t mode;
	uint32_t uid;
	uint32_t gid;
	uint32_t mtime;
	dev_t device;
	uint64_t size;
	const char *target; /* of a symbolic link */
	struct xattr *xattrs;
};

struct inode {
	struct attributes attributes;
	struct name *names; /* of a directory, its one name; for the caller to fill in otherwise */
	struct name *children;
	unsigned int opaque_in; /* the last layer that hid what lower ones had put here */

	/* For the caller, to find a regular file's contents again. */
	uint32_t ordinal;
	struct inode *next_file;
};

struct name {
	struct inode *directory; /* NULL for the root */
	const char *text;
	struct inode *inode; /* NULL once it has been removed */
	struct name *sibling;
	struct name *alias;	  /* the next of inode->names */
	unsigned int layer;	  /* the last that put something at or below it */
	unsigned int path_length; /* with a slash before each part; less than PATH_MAX */
};

struct tree {
	struct inode root;
	struct name root_name;
	unsigned int layer; /* the one being applied, from 1; the caller advances it */
	void *index;
	struct allocation *allocations;
	size_t name_count;
	size_t kept_bytes;
};

void tree_init(struct tree *tree);
void tree_free(struct tree *tree);

/* A copy that lasts as long as the tree, within IMAGE_MAX_METADATA_MIB. */
MUST_CHECK void *tree_keep(struct tree *tree, const void *data, size_t size, struct error *err);

/*
 * Puts a new inode at the path, in place of what is there; but a directory over a directory only
 * changes its attributes. Missing parents are made, as root's. The root itself never changes.
 */
MUST_CHECK struct inode *tree_add(struct tree *tree, const char *path,
				  const struct attributes *attributes, struct error *err);
MUST_CHECK int tree_link(struct tree *tree, const char *path, const char *target,
			 struct error *err);

/* Returns 1 if the path is a whiteout or an opaque marker, and removes what lower layers had. */
MUST_CHECK int tree_white_out(struct tree *tree, const char *path, struct error *err);

/* The path of any name but the root, without a leading slash. It lies in the buffer. */
const char *tree_path(const struct name *name, char buffer[PATH_MAX]);
