/*
 * A virtio driver that does what the input says, on a machine that may be saved and restored
 * between any two steps. seeds/virtio.py writes its scripts.
 */
#pragma once

#include "devices/rate_limiter.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/driver.h"

struct guest_device {
	/* Called again for each restore, after the device before it is destroyed. */
	struct virtio_dev *(*open)(void);
	/* Whatever the host's side of the device can do. */
	void (*host)(struct driver *driver, struct input step);
};

void guest_run(const struct guest_device *device, struct input in);

struct limiter_config take_limits(struct input *in);
