/* The audit logs in the store. */
#pragma once

#include "sandbox/audit/log.h"

struct audit_range {
	size_t first, end;
};

/* Their ids, by name and then by age. */
MUST_CHECK int audit_list(struct store_names *ids, struct error *err);
/* Where such a list has the logs of a name or an id, or all for NULL. Fails if it has none. */
MUST_CHECK int audit_select(const struct store_names *ids, const char *name,
			    struct audit_range *range, struct error *err);
/* What a user means by a name: the log of the sandbox that has it, or else of the last that had. */
MUST_CHECK int audit_find(const char *name, char id[AUDIT_ID_SIZE], struct error *err);

void audit_name_of(const char *id, char name[AUDIT_ID_SIZE]);
/* Opens the sandbox that a log is of. False if that has been removed. */
bool audit_open_sandbox(const char *id, struct entry *sandbox);
