/* As much of the PC's keyboard controller as it takes to reset the machine. It has no state. */
#pragma once

#include "base/metrics.h"
#include "devices/io.h"

#define I8042_SIZE 5 /* ports 0x60 to 0x64 */

struct i8042 {
	struct io_device io;
	struct power_line *power;
};

void i8042_init(struct i8042 *i8042, struct power_line *power);

extern struct i8042_counts {
	metric missed_read_count;
	metric missed_write_count;
	metric read_count;
	metric reset_count;
	metric write_count;
} i8042_counts;

extern const struct metric_field i8042_metrics[];
