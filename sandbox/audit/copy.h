/* The records of one copy between the host and a sandbox. */
#pragma once

#include "base/formats/tree.h"
#include "sandbox/audit/log.h"

struct audit_copy {
	struct audit_log log;
	char id[AUDIT_TAG_SIZE];
};

/* A copy whose log cannot be opened is not to be made. */
MUST_CHECK int audit_copy_begin(struct audit_copy *audit, const char *log_id, bool is_inward,
				const char *from, const char *to, struct error *err);
/* `failure` is NULL if there was none. */
void audit_copy_end(struct audit_copy *audit, const struct copy_totals *totals,
		    const struct error *failure);
