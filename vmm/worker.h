/* A thread that runs an event loop for devices. */
#pragma once

#include "base/loop.h"
#include "vmm/thread.h"

struct worker {
	struct loop loop;
	struct thread thread;
};

/* The loop is paused, and belongs to the caller until worker_start(). */
MUST_CHECK int worker_init(struct worker *worker, bool blocks, bool seccomp, struct error *err);
/* Follow it with thread_await(). */
MUST_CHECK int worker_start(struct worker *worker, struct error *err);
/* Ends the thread, if there is one, and hands the loop back to the caller. */
void worker_stop(struct worker *worker);
