/* A record as people read it. */
#pragma once

#include "sandbox/audit/text.h"

/*
 * Appends whole lines of printable ASCII. Only the first starts in the first column, so no text can
 * pass for a record. It takes from the record the members that it shows.
 */
void audit_append_timeline(struct buf *out, json_t *record);
