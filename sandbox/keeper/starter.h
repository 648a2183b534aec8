/*
 * The starter: a fork of the keeper from before that was confined, which does for it the few things
 * that take the user's privileges. It reads no byte from the guest or the monitor, and does not
 * trust the keeper: an order is a job and a number, and all else is as it was at the fork.
 *
 * What it starts is the keeper's child. A keeper whose starter has died exits, as if it was killed.
 */
#pragma once

#include "sandbox/child.h"
#include "sandbox/keeper/machine.h"

enum starter_job {
	/* The number says whether the process is to have the jail's own uid. */
	STARTER_BOOT,	 /* the jailer, with the kernel */
	STARTER_RESTORE, /* the jailer, with the sandbox's snapshot */
	STARTER_GATEWAY,

	STARTER_FILE_SERVER, /* for the mount with that index */
	STARTER_BLANK_DISK,  /* adds one to the sandbox, and leaves no process */
	STARTER_KILL,	     /* the keeper's child with that id */
	STARTER_JOB_COUNT,
};

#define STARTER_NO_STREAMS ((struct child_streams){ -1, -1, -1 })

/* From here on the machine's cgroup is the starter's to remove, even if this fails. */
MUST_CHECK int starter_launch(const struct machine *machine, struct error *err);
/* Returns the id of the process that it has started, or 0 if the job leaves none. */
MUST_CHECK pid_t starter_order(enum starter_job job, uint32_t number, struct child_streams streams,
			       struct error *err);
void starter_kill(pid_t child);
/* Once the keeper has no other child. It returns when the cgroup and the starter are gone. */
void starter_dismiss(void);
