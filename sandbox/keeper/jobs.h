/* All that a starter does on a keeper's word, with the user's privileges. */
#pragma once

#include "sandbox/keeper/starter.h"

struct job {
	const struct machine *machine; /* its descriptors are closed */
	pid_t keeper;

	/* From the keeper, so they may be anything. */
	enum starter_job kind;
	uint32_t number;
	struct child_streams streams;

	pid_t pid; /* if positive, a new child of the keeper's, even after a failure */
};

/* The caller closes whatever is left open. */
MUST_CHECK int job_do(struct job *job, struct error *err);
