/*
 * The keeper's hold on its sandbox's log. Each kind of record that a guest can cause at will has a
 * budget, so that a flood of one kind costs a bounded part of the disk and none of another kind.
 */
#pragma once

#include "sandbox/audit/log.h"

enum audit_kind {
	AUDIT_PROCESSES,
	AUDIT_CONNECTIONS,
	AUDIT_DENIALS,
	AUDIT_FILES,
	AUDIT_FILE_DENIALS,
	AUDIT_KIND_COUNT
};

#define AUDIT_SUBJECT_BITS (1024 * KIB)

/* It is recorded at once, and again whenever it has doubled, so it cannot be a flood itself. */
struct audit_loss {
	uint64_t count, recorded;
};

/* All zeroes is one with a closed log, and nothing spent. */
struct audit_trail {
	struct audit_log log;
	int reserve_fd; /* a nameless file beside the log, which holds room for its last records */
	struct audit_budget {
		uint64_t spent_bytes;
		struct audit_loss over_budget, missed;
		uint8_t subjects[AUDIT_SUBJECT_BITS / CHAR_BIT]; /* a bit for the hash of each */
	} budgets[AUDIT_KIND_COUNT];
};

MUST_CHECK int audit_trail_open(struct audit_trail *trail, const struct entry *sandbox,
				struct error *err);

/*
 * As audit_write(), or else it is counted as lost. The second half of a budget is only for a
 * `subject` that is new, such as a host or a path: repeating one thing cannot hide the next.
 */
void audit_trail_write(struct audit_trail *trail, enum audit_kind kind, const char *subject,
		       const char *event, json_t *members);
/* Counts records that were lost before they reached the keeper. */
void audit_trail_miss(struct audit_trail *trail, enum audit_kind kind, uint32_t count);
/* Records all the loss that has been counted. Only the host may cause a call. */
void audit_trail_settle(struct audit_trail *trail);
/* The same for the last time, with room for it even if the disk is full. */
void audit_trail_wind_up(struct audit_trail *trail);
