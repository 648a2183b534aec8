/*
 * The files that the guest has been told of, and those that it has open.
 *
 * A node holds no descriptor, only the name under which its file was last seen. It is a cache
 * entry: when there are too many the longest unused is dropped, whatever the guest remembers. No id
 * is given out twice, so the guest then gets ESTALE, to which Linux answers by looking the path up
 * again. That is also why FUSE's FORGET, which a hostile guest would not send, is not needed.
 */
#pragma once

#include <limits.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "base/compiler.h"

#define HANDLES_MAX 8192

struct handle {
	uint64_t id;
	struct node *node;
	int fd;
	bool writable;
	bool written;
	LIST_ENTRY(handle) link;
	char path[]; /* by which it was opened */
};

struct node {
	uint64_t id;
	dev_t device;
	ino_t inode;
	mode_t type;
	nlink_t added_links; /* the names that the guest has given it, beyond its first */
	uint64_t birth_ns;   /* of the file that got those: its inode may be another's by now */
	uint64_t parent_id;  /* 0 for the top, and for a file that was removed while open */
	char *name;
	struct timespec cached_ctime; /* of the contents that the guest may have kept */
	LIST_HEAD(, handle) handles;
	TAILQ_ENTRY(node) link; /* while it has no handle, and is not the top */
};

/* Directories are apart, so that reading many files does not cost a process its working one. */
struct node_pool {
	TAILQ_HEAD(, node) nodes; /* the longest unused first */
	size_t count;
};

struct nodes {
	void *by_id;
	void *by_inode;
	struct node_pool files, directories;
	size_t pool_limit;
	size_t handle_count;
	uint64_t next_id;
};

/* Fails with errno. The top has FUSE's root id, and other ids count up from `first_id`. */
MUST_CHECK int nodes_init(struct nodes *nodes, const struct stat *top, size_t pool_limit,
			  uint64_t first_id);
void nodes_free(struct nodes *nodes);

/* A node stays valid until the next call that notes, removes or closes something. */
struct node *nodes_find(struct nodes *nodes, uint64_t id);
bool node_is(const struct node *node, const struct stat *status);

/* Records that a file has this name now. NULL if memory has run out. */
struct node *nodes_note(struct nodes *nodes, uint64_t parent_id, const char *name,
			const struct stat *status);
/* Records that a name of the file, whose status is from before, is gone. */
void nodes_note_removal(struct nodes *nodes, const struct stat *status);

/* Gives the path from the top, which is empty for the top itself. False if there is none. */
MUST_CHECK bool nodes_path(struct nodes *nodes, const struct node *node, char path[PATH_MAX]);

/* Takes the descriptor, unless memory has run out. The caller keeps to HANDLES_MAX. */
struct handle *nodes_open(struct nodes *nodes, struct node *node, int fd, const char *path);
struct handle *nodes_find_handle(struct nodes *nodes, uint64_t node_id, uint64_t handle_id);
/* The file's path now or, if it has none, the one by which it was opened. May use the buffer. */
const char *nodes_handle_path(struct nodes *nodes, const struct handle *handle,
			      char buffer[PATH_MAX]);
void nodes_close(struct nodes *nodes, struct handle *handle);
