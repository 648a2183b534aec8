/*
 * A child process for one call, so that calls run side by side on the blocking code of the other
 * commands. It has none of the server's descriptors, and its outputs are captured. It reports
 * once, and may then stay.
 */
#pragma once

#include <signal.h>

#include "base/loop.h"
#include "sandbox/mcp/capture.h"

/* Tells one to end, and also comes when the server dies. It is blocked at first. */
#define WORKER_END_SIGNAL SIGTERM

struct worker_output {
	struct watch watch;
	struct capture capture;
};

struct worker {
	/* The caller fills these in, and the bounds of the captures. */
	void (*main)(struct worker *worker); /* in the child, whose input is empty */
	int *kept_fd;			     /* one that it keeps, under a new number; or NULL */
	/* In the server. The outputs are whole by the first, and the second may free it. */
	void (*reported)(struct worker *worker, json_t *report);
	void (*ended)(struct worker *worker);
	struct worker_output out, err;

	pid_t pid;
	struct watch channel;
	struct buf report;
};

MUST_CHECK int worker_start(struct worker *worker, struct loop *loop, struct error *err);
void worker_ask_to_end(const struct worker *worker);

/* For the child. It takes over the report. */
void worker_report(json_t *report);
/* Whether WORKER_END_SIGNAL kills it, or waits to be noticed. */
void worker_set_killable(bool is_killable);
