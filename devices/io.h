/* What the guest reaches by reading and writing an address or a port. */
#pragma once

#include "base/compiler.h"

/*
 * Embedded in a device. The handlers run on vCPU threads, several at once, and do their own
 * locking. `size` is 1 to 8 bytes, and the access lies within the device's range.
 */
struct io_device {
	uint64_t (*read)(struct io_device *io, uint64_t offset,
			 unsigned int size); /* NULL: zeroes */
	void (*write)(struct io_device *io, uint64_t offset, unsigned int size, uint64_t value);
};

/* How a device ends the machine. Any thread may. */
enum power_event {
	POWER_RESET,
	POWER_OFF
};

struct power_line {
	void (*signal)(struct power_line *line, enum power_event event);
};
