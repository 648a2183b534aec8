/* The process that serves one mount. Its root is the directory, and it can name nothing else. */
#pragma once

#include "sandbox/files/server.h"

struct files_process {
	/* The caller sets these. */
	const char *directory; /* absolute, and with no symbolic link in it */
	bool read_only;
	const struct rules *rules;
	size_t nodes_max;
	int listener_fd;
	/* Gets a frame for each enum files_event, holding PATH or else OLD, a NUL, NEW. */
	int report_fd;

	struct files_server server;
};

/*
 * Confines the calling process, which must have one thread and no descriptor that the guest may
 * not have. A process of root's becomes the directory's owner. It dies with its parent.
 */
MUST_CHECK int files_process_confine(struct files_process *process, struct error *err);
/* Serves one connection after another. Returns only on failure. */
MUST_CHECK int files_process_serve(struct files_process *process, struct error *err);
