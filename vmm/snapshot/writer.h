/*
 * Runs a function in a fork of the monitor, whose RAM stays as it was at the fork however the guest
 * goes on. It shares the monitor's descriptors and filter, and dies with it.
 */
#pragma once

#include "base/loop.h"

struct writer {
	/* In the fork, which has none of the other threads: it may not wait for them. */
	int (*write)(struct writer *writer, struct error *err);
	/* On the loop, with NULL after a success. It may free the writer. */
	void (*done)(struct writer *writer, const struct error *err);

	pid_t pid;
	struct watch exited;
	struct error *failure; /* in memory that the fork shares */
};

/* Fill in the two functions first. After a failure `done` is not called. */
MUST_CHECK int writer_start(struct writer *writer, struct loop *loop, struct error *err);
