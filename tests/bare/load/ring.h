/*
 * A queue that is run as Linux runs one: at full size, with indirect tables where they are on
 * offer, notifying and asking for interrupts by EVENT_IDX. The interrupts are never taken.
 */
#pragma once

#include "tests/bare/virtio.h"

#define RING_SIZE 256
#define RING_FEATURES (BIT(VIRTIO_RING_F_EVENT_IDX) | BIT(VIRTIO_RING_F_INDIRECT_DESC))

struct ring {
	struct vring shared;
	volatile uint32_t *notify;
	uint16_t number;
	bool has_indirect;

	uint16_t free_count, first_free;
	uint16_t next_available, kicked_available, next_used;
	struct ring_chain {
		void *owner;
		uint16_t last, length;
		struct vring_desc table[RING_SIZE];
	} chains[RING_SIZE];
};

/* `features` are those that were negotiated. */
struct ring *ring_open(volatile uint32_t *registers, uint16_t number, uint32_t features);

bool ring_has_room(const struct ring *ring, unsigned int buffer_count);
void ring_add(struct ring *ring, const struct buffer *buffers, unsigned int count, void *owner);
/* Notifies the device of what was added, if it has asked for that. */
void ring_kick(struct ring *ring);

/* The owner of the next request that is done, or NULL. */
void *ring_take(struct ring *ring, uint32_t *written);
/* Asks for an interrupt for the next request that is done, or for when three quarters are. */
void ring_arm(struct ring *ring);
void ring_arm_late(struct ring *ring);
