/* Arm's PL031 real-time clock, which follows the host's. It has no interrupt, and so no alarm. */
#pragma once

#include <stdatomic.h>

#include "base/formats/state.h"
#include "base/metrics.h"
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

/* Accesses to what is not a register, or cannot be accessed that way. The first is their sum. */
extern struct pl031_counts {
	metric error_count;
	metric missed_read_count;
	metric missed_write_count;
} pl031_counts;

extern const struct metric_field pl031_metrics[];
