/*
 * Seeded garbage for the hostile driver. A device does as it is told, so garbage that named the
 * guest's own pages would end the test. Whatever a device may write to or drop therefore starts in
 * the arena, the top of RAM, or outside RAM; and that stays true of any mixture of the fields of
 * two descriptors, which is what a device reads while the second vCPU rewrites one.
 */
#pragma once

#include <linux/virtio_ring.h>

#include "tests/bare/bare.h"

#define ARENA_SIZE (4 * MIB)
/* Only lists of pages that the balloon may drop are kept here. Nothing else reaches down to it. */
#define ARENA_PAGE_LISTS 0
#define ARENA_USED_RINGS (256 * KIB)
#define ARENA_DATA (512 * KIB)

/* A queue's own table is in the first half of its pool, and its indirect tables in the second. */
#define RING_SIZE_MAX 256
#define POOL_SIZE (2 * RING_SIZE_MAX)
#define TABLE_SIZE_MAX 128

#define ONE_OF(dice, ...) \
	((const uint64_t[]){ __VA_ARGS__ })[below(dice, ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })))]

struct dice {
	uint64_t state;
};

uint64_t roll(struct dice *dice);
uint64_t below(struct dice *dice, uint64_t limit);
bool one_in(struct dice *dice, uint64_t odds);
/* Small, near a power of two, or anything. */
uint64_t wild_number(struct dice *dice);

uint64_t arena(void);
/* At or near the end of RAM, a device's registers, or far away. */
uint64_t wild_address(struct dice *dice);
/* Where the buffers of a request to this kind of device may start, with `room` bytes after it. */
uint64_t buffer_address(struct dice *dice, uint32_t device_id, uint64_t room);

/* A descriptor's place in its pool decides whether it points at a table or at a buffer. */
static inline bool points_at_table(unsigned int index)
{
	return index % 8 == 1;
}

/* Overwrites one field of a descriptor. */
void garble_descriptor(struct dice *dice, uint32_t device_id, volatile struct vring_desc *pool,
		       unsigned int index);

/* The second vCPU takes this step again and again, until it is stopped. */
void second_cpu_repeat(void (*step)(struct dice *dice), uint64_t seed);
void second_cpu_stop(void);

/* SEED SPELLS DEVICES, which has a bit for each. Answers with the second vCPU's rewrites. */
void storm(const uint64_t *arguments);

struct request {
	uint64_t address; /* of the readable bytes, which the writable ones follow */
	uint32_t readable;
	uint32_t writable;
	bool waits_for_host; /* it is a buffer to receive in */
};

/* One that gets past the device's first checks, more often than not. */
struct request make_request(struct dice *dice, uint32_t device_id, unsigned int queue);
