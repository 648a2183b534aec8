/* The monitor's other threads. Each has a name, a role, and the seccomp filter of that role. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "jailer/confine.h"

/* Ends a thread's KVM_RUN, and has no other effect. */
#define THREAD_KICK_SIGNAL SIGUSR2

struct thread {
	char name[16];
	enum confine_policy policy;
	bool seccomp;
	void (*run)(struct thread *thread);

	bool started;
	pthread_t id;
};

/*
 * Fill in the first four members, and zero the rest. When this returns 0 the thread is confined.
 * Signals that are sent to the process never go to it.
 */
MUST_CHECK int thread_start(struct thread *thread, struct error *err);
void thread_kick(const struct thread *thread);
/* Waits for run() to return, if the thread was ever started. */
void thread_join(struct thread *thread);
