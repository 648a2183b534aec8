/*
 * Learns of every process from the kernel. Auditing gives each program with its arguments, but
 * knows nothing of a fork, and drops records unseen. The connector gives the forks, and a count of
 * programs to hold the records against.
 *
 * Both are read in batches: a wake-up for each process would slow a build.
 */
#pragma once

#include "base/loop.h"
#include "guest/trace/exec_events.h"

#define COLLECTOR_FORKS_MAX 1024

struct fork_event {
	uint32_t pid, parent;
	char name[16]; /* if it has taken one, as busybox's built-in programs do */
	bool has_executed;
};

struct collector_handlers {
	/* A process that has not gone straight on to run a program. */
	void (*forked)(const struct fork_event *fork);
	void (*executed)(const struct exec_event *event);
	void (*lost)(uint32_t count);
	void (*batch_ended)(void);
};

/* All zeroes is a stopped one. */
struct collector {
	const struct collector_handlers *handlers;
	struct watch audit, connector;
	struct timer batch, reckoning;
	struct exec_events events;

	/* A ring of the latest forks. Those from `forks_told` on are yet to be passed on. */
	struct fork_event forks[COLLECTOR_FORKS_MAX];
	uint64_t forks_seen, forks_told;

	uint64_t execs_seen, execs_told;
	uint64_t execs_due; /* seen so long ago that their records must have come */
	uint32_t drops;
};

/* Starting or stopping one twice is harmless. */
MUST_CHECK int collector_start(struct collector *collector, struct loop *loop,
			       const struct collector_handlers *handlers, struct error *err);
/* Leaves what comes to wait in the kernel, until it is started again. */
void collector_hold(struct collector *collector);
void collector_stop(struct collector *collector);

/* Passes on all that has come, without waiting for the batch. False if records are on their way. */
bool collector_catch_up(struct collector *collector);
/* Counts those as lost. */
void collector_give_up(struct collector *collector);
