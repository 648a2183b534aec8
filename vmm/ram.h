/*
 * Guest RAM: one range of private memory between two guards. The host backs a page only once it is
 * touched, so neither start-up time nor resident size depends on how much there is.
 */
#pragma once

#include "base/error.h"
#include "base/guest_mem.h"

/* Lays `size` bytes out in the architecture's address space, and maps them. */
MUST_CHECK int ram_create(struct guest_mem *mem, uint64_t size, bool track_dirty,
			  struct error *err);
/* Also takes RAM that is all zeroes, or whose creation failed. */
void ram_destroy(struct guest_mem *mem);
