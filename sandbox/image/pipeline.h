/* Runs programs as a shell's pipeline does. None of them outlives the call, or this process. */
#pragma once

#include <signal.h>

#include "base/buf.h"
#include "base/error.h"

#define PIPELINE_MAX_STAGES 3

/* While there is one, the signals that ask a process to end stay pending, and stop any pipeline. */
struct interrupts {
	sigset_t deferred;
	sigset_t former_mask;
};

#define AUTO_INTERRUPTS CLEANUP(interrupts_deliver)

MUST_CHECK struct interrupts interrupts_defer(void);
void interrupts_deliver(struct interrupts *interrupts);

struct stage {
	const char *const *argv;
	const char *package; /* that has the program */
	int directory_fd;
	void (*prepare)(void); /* if not NULL, it runs in the child */
	bool sums_up;	       /* its last line only says that it failed, so its first is quoted */

	/* What it wrote on standard error, as text. The caller frees it. */
	struct buf said;

	pid_t pid;
	int said_fd;
	int status;
	bool was_stopped;
};

struct pipeline {
	struct stage *stages;
	size_t count;
	int input_fd;  /* -1 for none */
	int output_fd; /* -1 to add it to what the last stage said */
	const struct interrupts *interrupts;
	/* Called when a stage has said more, and some times a second. A failure stops them all. */
	int (*watch)(struct pipeline *pipeline, struct error *err);
};

/* When one fails the others are killed, and the error is the last line from the one at fault. */
MUST_CHECK int pipeline_run(struct pipeline *pipeline, struct error *err);

/* The processor time that it has used, or 0 once it has ended. */
uint64_t stage_cpu_ms(const struct stage *stage);
/* Fit to print, and cut to the buffer, which it returns. */
const char *stage_last_line(const struct stage *stage, char *buffer, size_t size);
