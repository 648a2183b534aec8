/* An address space of devices. It is filled before any vCPU runs, and so needs no lock. */
#pragma once

#include "devices/io.h"

#define BUS_RANGES_MAX 24

struct bus_range {
	uint64_t base;
	uint64_t size;
	struct io_device *device;
};

struct bus {
	unsigned int count;
	struct bus_range ranges[BUS_RANGES_MAX];
};

/* The layout is fixed, so a range always fits and overlaps no other. */
void bus_add(struct bus *bus, uint64_t base, uint64_t size, struct io_device *device);

/*
 * Carries out a guest's access of 1 to 8 bytes. Unless it lies wholly within one device, a read
 * gives zeroes and a write does nothing.
 */
void bus_access(const struct bus *bus, uint64_t address, void *data, unsigned int size,
		bool is_write);
