/*
 * Holds the address translator, the iovec cursor and the ring walker against plain models, on every
 * input up to a small size. The first difference ends the program.
 */
#pragma once

#include "base/compiler.h"

/* The models count in this, where no sum of two addresses or lengths wraps. */
typedef unsigned __int128 wide;

/* A check adds one for each input that it tries. */
extern uint64_t cases;

#define expect(condition) ((condition) ? (void)0 : differ(__FILE__, __LINE__, #condition))
_Noreturn void differ(const char *file, int line, const char *condition);

/* Zeroed and of exactly this size, so that AddressSanitizer sees the first byte beyond it. */
void *allocate(size_t size);
/* Zeroed, and costs only what is touched. */
uint8_t *reserve(size_t size);

void check_ranges(void);
void check_dirty_pages(void);
void check_dropped_pages(void);
void check_cursors(void);
void check_geometries(void);
void check_indices(void);
void check_chains(void);
void check_far_indices(void);
