/*
 * Serves the protocol of guest/protocol.h on any number of byte streams of any kind. Commands
 * inherit the caller's environment, directory, user and limits.
 */
#pragma once

#include "guest/request.h"

struct agent {
	const struct request_kind *requests;
	struct watch children;
	LIST_HEAD(, session) sessions;
};

/*
 * From here on the agent reaps every child of this process, as PID 1 must, and SIGCHLD and SIGPIPE
 * are blocked. Descriptors 0 to 2 must be open. `requests` is what it serves besides commands, and
 * may be NULL.
 */
MUST_CHECK int agent_init(struct agent *agent, struct loop *loop,
			  const struct request_kind *requests, struct error *err);

/* Serves one request. Takes the descriptor, even on failure, and closes it after the host has. */
MUST_CHECK int agent_serve(struct agent *agent, int fd, struct error *err);
