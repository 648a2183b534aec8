/* Turns the guest's reports of its processes into records. No byte of them is trusted. */
#pragma once

#include "base/formats/channel.h"
#include "sandbox/audit/trail.h"

/* Above what execve() takes, unless the limit on the stack has been raised. */
#define AUDIT_PROCESS_TEXT_MAX (2 * MIB + 2 * PATH_MAX)
#define AUDIT_PROCESS_ARGUMENTS_MAX (256 * KIB)

/* All zeroes is one that has heard nothing. It lasts from one stream of a guest's to the next. */
struct audit_processes {
	bool is_counting;
	uint32_t reports; /* that have come or been counted as lost, as the guest numbers them */
	uint32_t settled_tag;

	struct buf text; /* of the next program */
	uint64_t text_cut_bytes;
};

/* False for a frame that has no place on the stream of AGENT_TRACE. */
MUST_CHECK bool audit_processes_take(struct audit_processes *processes, struct audit_trail *trail,
				     const struct frame *frame);
/* At the end of a stream. */
void audit_processes_drop_text(struct audit_processes *processes);
