/*
 * Guest RAM: one range of private memory between two guards. The host backs a page only once it is
 * touched, so neither start-up time nor resident size depends on how much there is.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/guest_mem.h"

#define HUGE_PAGE_SIZE (2 * MIB)

enum huge_pages {
	HUGE_PAGES_NONE,
	HUGE_PAGES_2M, /* from the host's pool, in which all of RAM is reserved at the start */
	HUGE_PAGES_TRANSPARENT,
};

struct ram_options {
	uint64_t size;
	enum huge_pages huge_pages;
	bool track_dirty;
	bool track_dropped;
};

/* What a page holds until it is written. */
enum ram_origin {
	RAM_FROM_ZEROES,
	RAM_FROM_FILE,
	RAM_FROM_SERVER,
};

struct ram {
	struct guest_mem mem;
	enum huge_pages huge_pages;
	enum ram_origin origin;
	int file_fd; /* with RAM_FROM_FILE */
};

/* Lays zeroes out in the architecture's address space, and maps them. */
MUST_CHECK int ram_create(struct ram *ram, const struct ram_options *options, struct error *err);
/*
 * Gives RAM that is still untouched the contents of a snapshot's memory file, and holds a shared
 * lock on the file, which tells whoever would write to it that a machine depends on it.
 */
MUST_CHECK int ram_map_file(struct ram *ram, const char *path, struct error *err);
/* Also takes RAM that is all zeroes, or whose creation failed. */
void ram_destroy(struct ram *ram);

/* How many words a bitmap of its pages has. */
size_t ram_bitmap_words(const struct ram *ram);
/* Adds the pages of such a bitmap to the dirty ones. */
void ram_mark_dirty(struct ram *ram, const uint64_t *bitmap);

/*
 * Sets a byte to 1 for each of `count` pages that is in memory or may be in swap, and so for all
 * that have been written and not dropped since. The range starts at one of the host's pages.
 */
void ram_find_resident(const struct ram *ram, uint64_t first_page, size_t count, uint8_t *resident);
bool ram_is_zero(const uint8_t *bytes, size_t length);

/*
 * Appends a JSON array, in the form of the Uffd handshake, that says where each region is mapped.
 */
void ram_describe(const struct ram *ram, struct buf *json);
