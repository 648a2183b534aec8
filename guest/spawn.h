/* Starts a command in a session of its own, with its standard streams on pipes or a terminal. */
#pragma once

#include <sys/ioctl.h>
#include <sys/types.h>

#include "base/buf.h"
#include "base/error.h"
#include "guest/cgroup.h"
#include "guest/protocol.h"

/* The first three are the standard streams' own numbers. */
enum spawn_stream {
	SPAWN_STDIN,
	SPAWN_STDOUT,
	SPAWN_STDERR,
	SPAWN_TERMINAL,
	SPAWN_STREAMS
};

struct spawn_request {
	/* Each of these holds strings back to back, with their NULs. */
	struct buf arguments;
	struct buf variables; /* laid over the caller's environment */
	struct buf directory; /* one string, or none for the caller's */
	struct buf user;      /* likewise: USER[:GROUP] */
	bool make_directory;

	unsigned int terminal_streams; /* a bit for each standard stream that is on a terminal */
	struct winsize window;
};

struct spawn_failure {
	enum agent_failure kind;
	struct error err;
};

struct spawned {
	pid_t pid;
	/*
	 * The caller's to close, and non-blocking. An output on the terminal is -1, and so is the
	 * terminal if there is none. An input on the terminal is a duplicate of it.
	 */
	int fds[SPAWN_STREAMS];
	int failure_fd;
};

/* Does not wait for the exec, which may need a file system that the caller itself serves. */
MUST_CHECK int spawn_start(const struct spawn_request *request, const struct cgroup *cgroup,
			   struct spawned *child, struct error *err);
/* Once the child has ended: whether it never got as far as the command. Closes `failure_fd`. */
MUST_CHECK bool spawn_failed(struct spawned *child, struct spawn_failure *failure);

void spawn_request_free(struct spawn_request *request);
