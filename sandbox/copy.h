/*
 * Copies a file, a link or a tree between the host and a guest, by the rules of
 * base/formats/tree.h. Each call takes a fresh connection to the agent, which the caller keeps, and
 * waits until the copy is over. The totals count what was copied, even on failure. The error is
 * safe to print.
 */
#pragma once

#include "base/formats/tree.h"

/* `owner` is USER[:GROUP] in the guest, or NULL for root. */
MUST_CHECK int copy_to_guest(int agent_fd, const char *from, const char *to, const char *owner,
			     struct copy_totals *totals, struct error *err);
MUST_CHECK int copy_from_guest(int agent_fd, const char *from, const char *to,
			       struct copy_totals *totals, struct error *err);
