/*
 * The one way from a node or a name that the guest gives to a file of the host's. A path is walked
 * from the top, in one call that follows no link, and is judged by the rules. What was found is
 * then used by descriptor, so no rename can come between the check and the use.
 */
#pragma once

#include "sandbox/files/request.h"

/* What is on its way from one name to another has this prefix, and no guest can see or name it. */
#define PLACE_TRANSIT_PREFIX ".hutch-transit-"

/* A file that exists, and is not hidden. */
struct place {
	int fd; /* O_PATH */
	struct node *node;
	struct stat status;
	struct rule_state state;
	struct rule_verdict verdict;
	char path[PATH_MAX];
};

/* A name in a directory, which need not exist. */
struct dentry {
	int directory_fd;
	uint64_t directory_id;
	const char *name;
	struct rule_state state;
	struct rule_verdict verdict;
	char path[PATH_MAX];
};

/* These declare a variable that lets go of its descriptor at the end of the scope. */
#define PLACE(variable) CLEANUP(place_close) struct place variable = { .fd = -1 }
#define DENTRY(variable) CLEANUP(dentry_close) struct dentry variable = { .directory_fd = -1 }

void place_close(struct place *place);
void dentry_close(struct dentry *entry);

/* ESTALE if the node is unknown, or its file is no longer where it was seen. */
MUST_CHECK int place_find(struct request *request, uint64_t node_id, struct place *place);
/* Why the guest may not change the file's contents and attributes or link to it, or else 0. */
enum files_event place_objection(const struct request *request, const struct place *place);
/* As place_find(), and refuses a file if there is an objection. */
MUST_CHECK int place_find_to_change(struct request *request, uint64_t node_id, struct place *place);

/* Records that the guest has given the file one more name since it was found. */
void place_note_link(const struct place *place);

/* ENOENT if the name is hidden. */
MUST_CHECK int dentry_find(struct request *request, uint64_t directory_id, const char *name,
			   struct dentry *entry);
/* Refuses a name that the guest may not make, replace or remove. */
MUST_CHECK int dentry_find_to_change(struct request *request, uint64_t directory_id,
				     const char *name, struct dentry *entry);
MUST_CHECK int dentry_stat(const struct dentry *entry, struct stat *status);
bool dentry_is_hidden(const struct request *request, const struct rule_state *directory,
		      const char *name);

/* Reports that a rule stops a change to the path, and returns -code. */
int place_refuse(const struct request *request, enum files_event why, const char *path, int code);

/* Few calls take an O_PATH descriptor. This is its name in the server's `proc_fd`. */
struct fd_name {
	char text[12];
} fd_name(int fd);
/* Opens for I/O the very file that the descriptor is of. Returns the new one, or -errno. */
MUST_CHECK int place_reopen(const struct request *request, int fd, int flags);
