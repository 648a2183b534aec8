/*
 * Guest RAM: one range of private memory between two guards. The host backs a page only once it is
 * touched, so neither start-up time nor resident size depends on how much there is.
 */
#pragma once

#include "base/error.h"
#include "base/guest_mem.h"

/* What a page holds until it is written. */
enum ram_origin {
	RAM_FROM_ZEROES,
	RAM_FROM_FILE,
	RAM_FROM_SERVER,
};

struct ram {
	struct guest_mem mem;
	enum ram_origin origin;
	int file_fd; /* with RAM_FROM_FILE */
};

/* Lays `size` bytes of zeroes out in the architecture's address space, and maps them. */
MUST_CHECK int ram_create(struct ram *ram, uint64_t size, bool track_dirty, struct error *err);
/*
 * Gives RAM that is still untouched the contents of a snapshot's memory file, and holds a shared
 * lock on the file, which tells whoever would write to it that a machine depends on it.
 */
MUST_CHECK int ram_map_file(struct ram *ram, const char *path, struct error *err);
/* Also takes RAM that is all zeroes, or whose creation failed. */
void ram_destroy(struct ram *ram);

/* How many words a bitmap of its pages has. */
size_t ram_bitmap_words(const struct ram *ram);
