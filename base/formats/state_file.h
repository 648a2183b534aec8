/*
 * The envelope of a snapshot's state file: a header, records as in state.h, and a checksum. It is
 * the same in every version of the format, so damage can always be told from novelty.
 */
#pragma once

#include "base/formats/state.h"

/* Goes up whenever a file may hold something that the release before would refuse. */
#define STATE_FILE_VERSION 2

struct state_file {
	uint32_t version;
	uint32_t architecture; /* as ELF numbers them */
	struct state_reader records;
	struct buf bytes;
};

/* `out` is empty at first. What is appended between these two is the records. */
void state_file_begin(struct buf *out, uint32_t architecture);
void state_file_end(struct buf *out);

/*
 * Reads a file into one that is all zeroes, and checks its envelope. Any version passes. The caller
 * frees `bytes` in any case.
 */
MUST_CHECK int state_file_read(struct state_file *file, const char *path, struct error *err);
/* Whether this release can load its records on that architecture. */
MUST_CHECK int state_file_check_usable(const struct state_file *file, uint32_t architecture,
				       struct error *err);
