/* A device with one queue, on RAM of two regions, which records what the walker tells it. */
#pragma once

#include <linux/virtio_ring.h>

#include "devices/virtio.h"
#include "tests/exhaustive/exhaustive.h"

/* The low region, at address 0, has a page for each of these. One word of the bitmap covers it. */
enum {
	DESC_AT = 1 * GUEST_PAGE_SIZE,
	AVAIL_AT = 2 * GUEST_PAGE_SIZE,
	USED_AT = 3 * GUEST_PAGE_SIZE,
	TABLE_AT = 4 * GUEST_PAGE_SIZE,
	BUFFER_AT = 5 * GUEST_PAGE_SIZE,
	LOW_SIZE = 64 * GUEST_PAGE_SIZE,
};

#define HIGH_AT (8 * GIB)
#define HIGH_SIZE (4 * GIB)

extern struct rig {
	struct guest_mem mem;
	struct virtio_dev dev;
	unsigned int interrupts;
	bool counts_fetches; /* in the program that has fetches.c */
	uint64_t fetched;
	_Atomic uint64_t dirty[(LOW_SIZE + HIGH_SIZE) / GUEST_PAGE_SIZE / 64];
} rig;

/* The model's translator. */
void *rig_host(wide address, wide length);
/* A fresh queue at the addresses above, not yet enabled, with both positions at `position`. */
struct virtq *rig_queue(uint32_t size, uint64_t features, uint16_t position);
/* The dirty pages of the low region, which are then forgotten. */
uint64_t rig_take_dirty(void);
/* What that would give for one range. */
uint64_t rig_pages(uint64_t address, uint64_t length);
