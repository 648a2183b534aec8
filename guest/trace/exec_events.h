/*
 * Puts the kernel's audit records of an execve() together: one SYSCALL, any number of EXECVE, and
 * one CWD. Those of different processes may come interleaved, and any may be missing.
 */
#pragma once

#include "base/buf.h"

#define EXEC_EVENTS_MAX 64

struct exec_event {
	uint64_t serial; /* 0 while the slot is free */
	uint32_t pid, parent, uid;
	struct buf program, directory;
	struct buf arguments; /* each after a NUL */
	int64_t arguments_missing, characters_missing;
};

/* All zeroes is an empty one. */
struct exec_events {
	struct exec_event slots[EXEC_EVENTS_MAX];
};

/* Returns the event that the record makes whole, for the caller to free; or else NULL. */
struct exec_event *exec_events_add(struct exec_events *events, unsigned int type, char *record);
void exec_event_free(struct exec_event *event);
