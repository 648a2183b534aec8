/* Reads the records of a log that may be growing, and that killed writers may have damaged. */
#pragma once

#include "sandbox/audit/log.h"

/* The caller sets `fd`, and keeps it. The rest starts as zeroes. */
struct audit_reader {
	int fd;
	struct buf text;
	size_t taken;
	json_t *last_time;
};

#define AUTO_AUDIT_READER CLEANUP(audit_reader_free)

/*
 * Sets `*record` to the next one, for the caller to release, or to NULL if there is none for now.
 * What is damaged reads as a "loss". So does an unfinished end, once the caller knows it
 * `is_final`.
 */
MUST_CHECK int audit_read(struct audit_reader *reader, bool is_final, json_t **record,
			  struct error *err);
void audit_reader_free(struct audit_reader *reader);
