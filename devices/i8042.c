#include "devices/i8042.h"

#define PORT_SYSTEM_CONTROL 1
#define PORT_COMMAND 4 /* reads as the status */

#define SYSTEM_TIMER_EXPIRED 0x20
#define STATUS_OUTPUT_FULL 0x01
#define COMMAND_RESET 0xfe

struct i8042_counts i8042_counts;

const struct metric_field i8042_metrics[] = {
	METRIC_NEVER("error_count"),
	METRIC_COUNTER(struct i8042_counts, missed_read_count),
	METRIC_COUNTER(struct i8042_counts, missed_write_count),
	METRIC_COUNTER(struct i8042_counts, read_count),
	METRIC_COUNTER(struct i8042_counts, reset_count),
	METRIC_COUNTER(struct i8042_counts, write_count),
	METRIC_END,
};

static uint64_t i8042_read(struct io_device *io, uint64_t offset, unsigned int size)
{
	switch (offset) {
	case PORT_SYSTEM_CONTROL:
		/* A kernel that calibrates its clock against the PIT spins until it sees this. */
		return SYSTEM_TIMER_EXPIRED;
	case PORT_COMMAND:
		/*
		 * Always ready for a command. Output that never ends tells Linux's probe at once
		 * that there is no keyboard, where silence would cost it half a second.
		 */
		return STATUS_OUTPUT_FULL;
	default:
		return 0;
	}
}

static void i8042_write(struct io_device *io, uint64_t offset, unsigned int size, uint64_t value)
{
	struct i8042 *i8042 = container_of(io, struct i8042, io);

	if (offset == PORT_COMMAND && value == COMMAND_RESET)
		i8042->power->signal(i8042->power, POWER_RESET);
}

void i8042_init(struct i8042 *i8042, struct power_line *power)
{
	*i8042 = (struct i8042){
		.io = { .read = i8042_read, .write = i8042_write },
		.power = power,
	};
}
