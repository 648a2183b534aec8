/*
 * As much of the PC's keyboard controller as it takes to reset the machine and to press
 * Ctrl-Alt-Del. The keyboard speaks scan code set 2, which the controller does not translate.
 */
#pragma once

#include <pthread.h>

#include "base/formats/state.h"
#include "base/metrics.h"
#include "devices/io.h"

#define I8042_SIZE 5 /* ports 0x60 to 0x64 */
#define I8042_BUFFER_SIZE 16

/* Any values at all are safe, as long as `length` fits the buffer. */
struct i8042_registers {
	uint8_t control;
	uint8_t command; /* the one that waits for its parameter, or 0 */
	bool has_reply;	 /* of the controller's own, which is read before the keyboard's bytes */
	uint8_t reply;
	uint8_t length;
	uint8_t buffer[I8042_BUFFER_SIZE];
};

struct i8042 {
	struct io_device io;
	struct power_line *power;
	int irq_fd;
	pthread_mutex_t lock;
	struct i8042_registers registers;
};

/* `irq_fd` is an eventfd, which the caller keeps. */
void i8042_init(struct i8042 *i8042, struct power_line *power, int irq_fd);
/* From any thread. Fails if the guest has left too many keys unread. */
MUST_CHECK int i8042_press_ctrl_alt_del(struct i8042 *i8042, struct error *err);

/* Of the registers, with the vCPUs stopped. */
extern const struct state_field i8042_state[];
/* After a load: repeats an interrupt that is pending. */
void i8042_resume(struct i8042 *i8042);

extern struct i8042_counts {
	metric error_count;
	metric missed_read_count;
	metric missed_write_count;
	metric read_count;
	metric reset_count;
	metric write_count;
} i8042_counts;

extern const struct metric_field i8042_metrics[];
