/*
 * Serves one directory in the kernel's FUSE protocol, to a client that is hostile. This part turns
 * one request into one reply, and knows of no socket; sandbox/files/process.h confines it.
 *
 * It never follows a symbolic link: the guest's kernel does that, among the guest's own files.
 */
#pragma once

#include "guest/mount_protocol.h"
#include "sandbox/files/nodes.h"
#include "sandbox/files/rules.h"

#define FILES_NODES_MAX (128 * KIB)

/* These are also the types of the frames that tell the keeper. */
enum files_event {
	FILES_CREATED = 1,
	FILES_WRITTEN, /* once for each time that it is opened, before the first byte */
	FILES_MODE_CHANGED,
	FILES_RENAMED,
	FILES_REMOVED,
	FILES_LINKED,

	/* A change has been refused, as the file is: */
	FILES_REFUSED, /* on a read-only mount, or a device, or set-id */
	FILES_REFUSED_HIDDEN,
	FILES_REFUSED_PROTECTED,
	FILES_REFUSED_LINKED, /* known by names that the guest did not make */
	FILES_REFUSED_MOVE,   /* on the way to what a rule covers */
};

struct files_config {
	int top_fd;
	int proc_fd; /* /proc/self/fd */
	bool read_only;
	const struct rules *rules;
	size_t nodes_max;  /* of directories, and again of other files; at least 1 */
	uint64_t first_id; /* above 1, and far from any id that the guest has from another server */

	/* Paths are relative to the top. Only a rename or a link has a `new_path`. */
	void (*report)(void *context, enum files_event event, const char *path,
		       const char *new_path);
	void *context;
};

struct files_server {
	struct files_config config;
	struct nodes nodes;
	dev_t top_device;
};

/* The caller keeps what the configuration refers to, and sets the umask to 0. */
MUST_CHECK int files_server_init(struct files_server *server, const struct files_config *config,
				 struct error *err);
void files_server_free(struct files_server *server);

/* Carries out a request, which may be any bytes. Returns the reply's length, or 0 for no reply. */
size_t files_server_answer(struct files_server *server, const void *message, size_t length,
			   uint8_t reply[MOUNT_MESSAGE_MAX]);
