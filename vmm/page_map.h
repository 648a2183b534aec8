/*
 * Which pages of RAM are in some state, for a client that saves memory by itself. There is a bit
 * for each page of the size that backs RAM. In doubt a page counts as resident and as dirty.
 */
#pragma once

#include "vmm/ram.h"
#include "vmm/vm.h"

struct page_map {
	uint64_t *words; /* the caller frees them, after a success */
	size_t word_count;
};

MUST_CHECK int page_map_resident(struct page_map *map, struct vm *vm, struct error *err);
/* Takes out each page that is not all zeroes. */
void page_map_keep_empty(struct page_map *map, struct vm *vm);
/* What a diff would hold now, and still will afterwards. The machine must be paused. */
MUST_CHECK int page_map_dirty(struct page_map *map, struct vm *vm, struct error *err);
