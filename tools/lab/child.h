/*
 * The programs behind a lab. None outlives this process, however it ends. Each has a session of
 * its own, so that the terminal's signals cannot stop it: a paused lab corrupts its guests.
 */
#pragma once

#include "base/buf.h"
#include "base/loop.h"

struct child {
	const char *const *argv;
	int output_fd;	     /* becomes its standard output and error */
	const int *kept_fds; /* the only others that it inherits */
	size_t kept_count;
	int (*prepare)(struct error *err); /* runs in the new process, unless NULL */
};

/* Returns once the program has been executed. */
MUST_CHECK int child_start(const struct child *child, struct error *err);
/* Runs a program to its end, whatever its status, and collects its output with a NUL after it. */
MUST_CHECK int child_capture(const char *const *argv, struct buf *output, struct error *err);
/* Quits the loop as soon as any child has ended: QEMU would wait for ever for a dead virtiofsd. */
MUST_CHECK int children_watch(struct loop *loop, struct error *err);
/* Kills every child and waits until they are gone. */
void children_end(void);
