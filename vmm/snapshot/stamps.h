/*
 * What ties a state file to its memory, whose file has no header to say whose it is.
 *
 * A few pages of RAM that the guest is told to leave alone each hold a random stamp, and the state
 * file holds a copy of them. Whenever a machine moves on from a snapshot, the oldest stamp is
 * replaced. Being RAM, stamps go wherever memory does: through a diff, a merge or a page server. As
 * each has a page to itself, memory that lacks one of the last few diffs lacks a stamp.
 */
#pragma once

#include "base/formats/state.h"
#include "base/guest_mem.h"

#define STAMP_COUNT 8
#define STAMP_SIZE 16

struct stamps {
	bool has_own_stride; /* the architecture's. In format 1 they are 4 KiB apart */
	uint8_t newest;
	uint8_t values[STAMP_COUNT][STAMP_SIZE];
};

extern const struct state_field stamps_state[];

void stamps_renew(struct stamps *stamps, const struct guest_mem *mem);
/* Reads them back, so that a guest that scribbles on them cannot spoil its own snapshot. */
void stamps_collect(struct stamps *stamps, const struct guest_mem *mem);
/* For stamps that were loaded. */
MUST_CHECK int stamps_check(const struct stamps *stamps, const struct guest_mem *mem,
			    struct error *err);
/* Where the page of the newest one is in a memory file. */
uint64_t stamps_newest_offset(const struct stamps *stamps, const struct guest_mem *mem);
