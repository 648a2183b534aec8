/* The monitor's other threads. Each has a name, a role, and the seccomp filter of that role. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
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
	sem_t is_confined;
	int refusal; /* the errno with which its filter was refused */
};

/*
 * Fill in the first four members, and zero the rest. Signals that are sent to the process never go
 * to the thread. It takes a while over its filter, so the caller has time for other work.
 */
MUST_CHECK int thread_start(struct thread *thread, struct error *err);
/* Call this once. On success the thread is confined; otherwise it has ended, and never ran. */
MUST_CHECK int thread_await(struct thread *thread, struct error *err);
void thread_kick(const struct thread *thread);
/* Waits for run() to return, if the thread was ever started. */
void thread_join(struct thread *thread);
