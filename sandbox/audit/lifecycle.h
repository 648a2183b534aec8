/* The records of a sandbox's life, and of what it is allowed. */
#pragma once

#include "sandbox/audit/trail.h"

void audit_created(struct audit_log *log, const struct entry *sandbox);
void audit_policy(struct audit_log *log, const struct entry *sandbox);
void audit_stopped(struct audit_trail *trail, const char *reason, bool durably);
/* It starts no log for a sandbox that has none. */
void audit_removed(const struct entry *sandbox);
