/* The records of what a sandbox's gateway and file servers have seen. */
#pragma once

#include "sandbox/audit/trail.h"
#include "sandbox/files/server.h"
#include "sandbox/gateway/messages.h"

void audit_connection(struct audit_trail *trail, const struct gateway_report *report);
/* With it went the ends of its connections, and any report that it had yet to send. */
void audit_gateway_failure(struct audit_trail *trail, const char *reason);
/* A connection to a published port has ended. The bytes are as the guest sent and received them. */
void audit_visit(struct audit_trail *trail, uint16_t guest_port, uint64_t sent, uint64_t received);

/* `new_path` may be NULL. An event that is not known is counted as lost. */
void audit_file(struct audit_trail *trail, enum files_event event, const char *path,
		const char *new_path);
