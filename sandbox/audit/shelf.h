/* The audit logs in the store. */
#pragma once

#include "sandbox/audit/log.h"

/* Their ids, by name and then by age. With a `name`, only the logs of that name or id. */
MUST_CHECK int audit_list(const char *name, struct store_names *ids, struct error *err);
/* What a user means by a name: the log of the sandbox that has it, or else of the last that had. */
MUST_CHECK int audit_find(const char *name, char id[AUDIT_ID_SIZE], struct error *err);

void audit_name_of(const char *id, char name[AUDIT_ID_SIZE]);
/* Opens the sandbox that a log is of. False if that has been removed. */
bool audit_open_sandbox(const char *id, struct entry *sandbox);
