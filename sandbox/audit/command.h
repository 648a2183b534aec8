/* The records of one command that the host runs in a sandbox, from the request to its end. */
#pragma once

#include "sandbox/audit/log.h"
#include "sandbox/relay.h"

#define AUDIT_OUTPUT_MAX (64 * KIB)

struct audit_command {
	struct relay_observer observer; /* for the relay's command */

	struct audit_log log;
	struct loop *loop;
	char id[AUDIT_TAG_SIZE];
	uint32_t pid;

	struct buf output; /* not yet recorded */
	enum agent_frame output_type;
	struct timer output_timer;
	size_t output_room;
	uint64_t output_bytes, output_cut_bytes;
};

/* A command whose log cannot be opened is not to be run. */
MUST_CHECK int audit_command_begin(struct audit_command *audit, const char *log_id,
				   struct loop *loop, const struct relay_command *command,
				   struct error *err);
/* With hutch's exit code, and the message that goes with it, which may be empty. */
void audit_command_end(struct audit_command *audit, struct relay_result result, int exit_code,
		       const char *message);
