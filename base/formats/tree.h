/*
 * A file, a link or a whole directory as a stream of frames, which docs/agent.md describes. It
 * carries contents, holes, modes, modification times, and symbolic and hard links; not owners.
 *
 * Both ends work by descriptor, so no path is too long. They hold a descriptor for each level of
 * depth, and raise this process's limit on those as far as it goes.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/formats/wire.h"

/*
 * An entry is four words (mode; the time's seconds, low and high, and nanoseconds) and a name. The
 * first entry's name is empty, and the stream is over when that entry is.
 */
enum tree_frame {
	TREE_DIRECTORY = 40, /* an entry; its own entries follow, and then TREE_END */
	TREE_FILE = 41,	     /* an entry; data and holes follow, and then TREE_END */
	TREE_SYMLINK = 42,   /* an entry, a NUL, the link's text */
	TREE_HARD_LINK = 43, /* an entry, a NUL, the path of an original from the top */
	TREE_SPECIAL = 44,   /* an entry that is left out: a device, a FIFO or a socket */
	TREE_DATA = 45,
	TREE_HOLE = 46, /* its length: low, high */
	TREE_END = 47,
};

#define TREE_ENTRY_SIZE (4 * FRAME_WORD)
/* In a file's mode: later entries may be hard links to it. A stream has only so many of these. */
#define TREE_ORIGINAL BIT(16)
#define TREE_ORIGINALS_MAX BIT(18)
/* Twice what a path can reach. */
#define TREE_DEPTH_MAX 4096

struct copy_totals {
	uint64_t directories;
	uint64_t files;
	uint64_t links;	  /* symbolic and hard */
	uint64_t skipped; /* devices, FIFOs and sockets */
	uint64_t bytes;	  /* without holes */
};

/* What `path` is called when it is copied into a directory: "." if only its contents are. */
void tree_name(const char *path, char name[NAME_MAX + 1]);

/*
 * Follows no link, unless a slash comes after it in `path`. Fails as soon as the peer says
 * anything. Past TREE_ORIGINALS_MAX files with several names, or 32 MiB of their paths, it sends
 * copies.
 */
MUST_CHECK int tree_send(struct wire *wire, const char *path, struct copy_totals *totals,
			 struct error *err);

struct tree_destination {
	const char *path;
	const char *name; /* tree_name() of the source, for when `path` is a directory */
	/* Otherwise, set-id bits are dropped, and `path` is refused if it is a symbolic link. */
	bool trusted;
	uid_t uid; /* of what is created; -1 for this process's */
	gid_t gid;
};

/*
 * Places the tree as `docker cp` does. Whatever the stream holds, it writes only at or below the
 * destination, through no link, and links only to files that it has made. A file takes its name
 * only when it is whole. A directory that exists is added to, and keeps its mode. If a frame is not
 * the tree's, it is left in `wire->frame`.
 */
MUST_CHECK int tree_receive(struct wire *wire, const struct tree_destination *destination,
			    struct copy_totals *totals, struct error *err);
