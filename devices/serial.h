/*
 * A 16550A whose line is infinitely fast. Output goes straight to a descriptor, and is dropped if
 * that is full or the limit is reached. Input is never dropped: it waits, first here and then in
 * its descriptor, until the guest listens and has room.
 */
#pragma once

#include "base/formats/state.h"
#include "base/loop.h"
#include "devices/io.h"
#include "devices/rate_limiter.h"

#define SERIAL_SIZE 8
#define SERIAL_FIFO_SIZE 16
#define SERIAL_INPUT_SIZE 256

struct serial {
	struct io_device io;
	int out_fd;
	int irq_fd;

	/* These belong to the loop that reads the input. */
	int in_fd;	       /* -1 without input, and after its end */
	struct watch readable; /* stays stopped for a file, which always is */
	struct watch drained;  /* on `drained_fd` */

	pthread_mutex_t lock;	   /* guards all that follows */
	int drained_fd;		   /* an eventfd, signalled when the guest has emptied `input` */
	struct token_bucket limit; /* of output, in bytes; it is the host's, and is not saved */
	bool irq_raised;
	uint8_t interrupt_enable;
	uint8_t line_control;
	uint8_t modem_control;
	uint8_t scratch;
	uint8_t divisor[2];
	bool fifo_enabled;
	bool transmit_interrupt;
	uint8_t status_polls; /* reads of the line status since the port was last configured */
	uint8_t looped_length;
	uint16_t input_length;
	uint8_t looped[SERIAL_FIFO_SIZE]; /* what was sent in loopback mode */
	uint8_t input[SERIAL_INPUT_SIZE];
};

/*
 * `out_fd` is non-blocking or a file. `irq_fd` is an eventfd, signalled on each rising edge. The
 * caller keeps both.
 */
void serial_init(struct serial *serial, int out_fd, int irq_fd);
/* Before the guest runs. */
void serial_set_limit(struct serial *serial, const struct bucket_config *limit);
/*
 * Feeds the port from a descriptor of any kind until its end, leaving its flags alone. The caller
 * keeps it. Call this and serial_destroy() as the loop's owner, and after loading any state.
 */
MUST_CHECK int serial_attach_input(struct serial *serial, struct loop *loop, int in_fd,
				   struct error *err);
void serial_destroy(struct serial *serial);

/* Saved and loaded by the input loop's owner, with the vCPUs stopped. */
extern const struct state_field serial_state[];
MUST_CHECK int serial_check_loaded(const struct serial *serial, struct error *err);
/* After a load: repeats an interrupt that is pending. */
void serial_resume(struct serial *serial);

extern struct serial_counts {
	metric error_count;
	metric missed_write_count;
	metric read_count;
	metric write_count;
	metric rate_limiter_dropped_bytes;
} serial_counts;

extern const struct metric_field serial_metrics[];
