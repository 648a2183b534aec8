/* Arm's PL031 real-time clock, which follows the host's. It has no interrupt, and so no alarm. */
#pragma once

#include <stdatomic.h>

#include "base/formats/state.h"
#include "devices/io.h"

#define PL031_SIZE 0x1000

struct pl031 {
	struct io_device io;
	_Atomic uint32_t offset_s; /* from the host's time, so that it is right after a restore */
	_Atomic uint32_t loaded;
	_Atomic uint32_t match;
};

void pl031_init(struct pl031 *rtc);

/* Any values are valid. */
extern const struct state_field pl031_state[];
