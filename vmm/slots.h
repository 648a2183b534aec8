/*
 * The virtio devices of a machine, each plugged into a window of addresses, an interrupt line and
 * a thread. Those that wait for the host get a thread each, and the rest share one.
 */
#pragma once

#include "devices/virtio_mmio.h"
#include "vmm/worker.h"

struct vm;

struct slot {
	struct virtio_mmio mmio;
	int irq_fd;
};

struct slot_set {
	struct slot *all; /* in the order of the spec's devices */
	unsigned int count;
	struct worker *workers;
	unsigned int worker_count;
	struct worker *shared_worker;
};

/* Call slots_destroy() afterwards whether this fails or not. */
MUST_CHECK int slots_create(struct vm *vm, struct error *err);
/* Starts the threads, paused. */
MUST_CHECK int slots_start(struct slot_set *slots, struct error *err);
void slots_set_paused(struct slot_set *slots, bool paused);
/* Unplugs the devices, which stay the spec's. Also takes a set that is all zeroes. */
void slots_destroy(struct slot_set *slots);
