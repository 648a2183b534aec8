#include "devices/serial.h"

#include <linux/serial_reg.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"

#define IER_MASK 0x0f
#define MCR_MASK 0x1f
#define IIR_FIFO_ENABLED 0xc0
#define POLLS_TO_LISTEN 2

const struct state_field serial_state[] = {
	STATE_UINT(1, struct serial, interrupt_enable),
	STATE_UINT(2, struct serial, line_control),
	STATE_UINT(3, struct serial, modem_control),
	STATE_UINT(4, struct serial, scratch),
	STATE_BLOB(5, struct serial, divisor),
	STATE_BOOL(6, struct serial, fifo_enabled),
	STATE_BOOL(7, struct serial, transmit_interrupt),
	STATE_UINT(8, struct serial, status_polls),
	STATE_BYTES(9, struct serial, looped, looped_length),
	STATE_BYTES(10, struct serial, input, input_length),
	STATE_END,
};

struct serial_counts serial_counts;

const struct metric_field serial_metrics[] = {
	METRIC_COUNTER(struct serial_counts, error_count),
	METRIC_NEVER("flush_count"),
	METRIC_NEVER("missed_read_count"),
	METRIC_COUNTER(struct serial_counts, missed_write_count),
	METRIC_COUNTER(struct serial_counts, read_count),
	METRIC_COUNTER(struct serial_counts, write_count),
	METRIC_COUNTER(struct serial_counts, rate_limiter_dropped_bytes),
	METRIC_END,
};

static bool in_loopback(const struct serial *serial)
{
	return serial->modem_control & UART_MCR_LOOP;
}

/*
 * While Linux probes, opens or closes the port, it resets the FIFO and throws away what it reads.
 * So input counts as not yet sent until the guest asks for its interrupt or polls for it, and while
 * the guest uses flow control to say "wait".
 */
static bool is_listening(const struct serial *serial)
{
	if ((serial->modem_control & (UART_MCR_DTR | UART_MCR_RTS)) == UART_MCR_DTR)
		return false;
	return (serial->interrupt_enable & UART_IER_RDI) || serial->status_polls == POLLS_TO_LISTEN;
}

static bool has_data(const struct serial *serial)
{
	return serial->looped_length ||
	       (serial->input_length && !in_loopback(serial) && is_listening(serial));
}

static uint8_t pending_interrupt(const struct serial *serial)
{
	if ((serial->interrupt_enable & UART_IER_RDI) && has_data(serial))
		return UART_IIR_RDI;
	if ((serial->interrupt_enable & UART_IER_THRI) && serial->transmit_interrupt)
		return UART_IIR_THRI;
	return UART_IIR_NO_INT;
}

static void update_irq(struct serial *serial)
{
	bool raised = pending_interrupt(serial) != UART_IIR_NO_INT;

	if (raised && !serial->irq_raised)
		event_signal(serial->irq_fd);
	serial->irq_raised = raised;
}

static uint8_t take_first(uint8_t *bytes, size_t others)
{
	uint8_t first = bytes[0];

	memmove(bytes, bytes + 1, others);
	return first;
}

static uint8_t receive(struct serial *serial)
{
	if (!has_data(serial))
		return 0;
	metric_count(&serial_counts.read_count);
	if (serial->looped_length)
		return take_first(serial->looped, --serial->looped_length);
	if (serial->input_length == 1 && serial->drained_fd >= 0)
		event_signal(serial->drained_fd);
	return take_first(serial->input, --serial->input_length);
}

static void send_out(struct serial *serial, uint8_t byte)
{
	if (serial->limit.config.is_set && bucket_wait_ms(&serial->limit, 1, clock_now_ms())) {
		metric_count(&serial_counts.rate_limiter_dropped_bytes);
		return;
	}
	bucket_take(&serial->limit, 1);
	if (fd_write_all(serial->out_fd, &byte, 1) == 0) {
		metric_count(&serial_counts.write_count);
		return;
	}
	metric_count(&serial_counts.missed_write_count);
	log_debug("serial port: output is dropped: %m");
}

static void transmit(struct serial *serial, uint8_t byte)
{
	serial->transmit_interrupt = true;
	if (!in_loopback(serial))
		send_out(serial, byte);
	else if (serial->looped_length < SERIAL_FIFO_SIZE)
		serial->looped[serial->looped_length++] = byte;
}

static uint8_t identify_interrupt(struct serial *serial)
{
	uint8_t pending = pending_interrupt(serial);

	if (pending == UART_IIR_THRI)
		serial->transmit_interrupt = false;
	return pending | (serial->fifo_enabled ? IIR_FIFO_ENABLED : 0);
}

static uint8_t line_status(struct serial *serial)
{
	if (serial->status_polls < POLLS_TO_LISTEN)
		serial->status_polls++;
	return UART_LSR_TEMT | UART_LSR_THRE | (has_data(serial) ? UART_LSR_DR : 0);
}

static uint8_t modem_status(const struct serial *serial)
{
	uint8_t control = serial->modem_control;

	if (!in_loopback(serial))
		return UART_MSR_DCD | UART_MSR_DSR | UART_MSR_CTS;
	return (control & UART_MCR_DTR ? UART_MSR_DSR : 0) |
	       (control & UART_MCR_RTS ? UART_MSR_CTS : 0) |
	       (control & UART_MCR_OUT1 ? UART_MSR_RI : 0) |
	       (control & UART_MCR_OUT2 ? UART_MSR_DCD : 0);
}

static bool selects_divisor(const struct serial *serial, uint64_t offset)
{
	return (serial->line_control & UART_LCR_DLAB) && offset < sizeof(serial->divisor);
}

static uint8_t read_register(struct serial *serial, uint64_t offset)
{
	switch (offset) {
	case UART_RX:
		return receive(serial);
	case UART_IER:
		return serial->interrupt_enable;
	case UART_IIR:
		return identify_interrupt(serial);
	case UART_LCR:
		return serial->line_control;
	case UART_MCR:
		return serial->modem_control;
	case UART_LSR:
		return line_status(serial);
	case UART_MSR:
		return modem_status(serial);
	case UART_SCR:
		return serial->scratch;
	default:
		return 0;
	}
}

static void write_register(struct serial *serial, uint64_t offset, uint8_t value)
{
	if (offset != UART_TX)
		serial->status_polls = 0;

	switch (offset) {
	case UART_TX:
		transmit(serial, value);
		break;
	case UART_IER:
		/* The transmitter is always empty, and says so whenever it is asked anew. */
		if (value & ~serial->interrupt_enable & UART_IER_THRI)
			serial->transmit_interrupt = true;
		serial->interrupt_enable = value & IER_MASK;
		break;
	case UART_FCR:
		serial->fifo_enabled = value & UART_FCR_ENABLE_FIFO;
		if (value & UART_FCR_CLEAR_RCVR)
			serial->looped_length = 0;
		break;
	case UART_LCR:
		serial->line_control = value;
		break;
	case UART_MCR:
		serial->modem_control = value & MCR_MASK;
		break;
	case UART_SCR:
		serial->scratch = value;
		break;
	}
}

static uint64_t serial_read(struct io_device *io, uint64_t offset, unsigned int size)
{
	struct serial *serial = container_of(io, struct serial, io);

	pthread_mutex_lock(&serial->lock);
	uint8_t value = selects_divisor(serial, offset) ? serial->divisor[offset] :
							  read_register(serial, offset);

	update_irq(serial);
	pthread_mutex_unlock(&serial->lock);
	return value;
}

static void serial_write(struct io_device *io, uint64_t offset, unsigned int size, uint64_t value)
{
	struct serial *serial = container_of(io, struct serial, io);

	pthread_mutex_lock(&serial->lock);
	if (selects_divisor(serial, offset))
		serial->divisor[offset] = (uint8_t)value;
	else
		write_register(serial, offset, (uint8_t)value);
	update_irq(serial);
	pthread_mutex_unlock(&serial->lock);
}

static size_t input_room(struct serial *serial)
{
	pthread_mutex_lock(&serial->lock);
	size_t room = SERIAL_INPUT_SIZE - serial->input_length;

	pthread_mutex_unlock(&serial->lock);
	return room;
}

static void add_input(struct serial *serial, const uint8_t *bytes, size_t length)
{
	pthread_mutex_lock(&serial->lock);
	memcpy(serial->input + serial->input_length, bytes, length);
	serial->input_length += length;
	update_irq(serial);
	pthread_mutex_unlock(&serial->lock);
}

/* The descriptor may be a blocking one, so this reads it once, and only when it is ready. */
static void read_input(struct serial *serial)
{
	uint8_t bytes[SERIAL_INPUT_SIZE];
	size_t room = input_room(serial);

	if (room == 0) {
		watch_set(&serial->readable, 0);
		return;
	}

	ssize_t count = read(serial->in_fd, bytes, room);

	if (count > 0) {
		add_input(serial, bytes, (size_t)count);
	} else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
		if (count < 0) {
			log_warn("serial port: cannot read its input: %m");
			metric_count(&serial_counts.error_count);
		}
		watch_stop(&serial->readable);
		serial->in_fd = -1;
	}
}

static void on_readable(struct watch *watch, uint32_t events)
{
	read_input(container_of(watch, struct serial, readable));
}

static void on_drained(struct watch *watch, uint32_t events)
{
	struct serial *serial = container_of(watch, struct serial, drained);

	event_take(watch->fd);
	if (serial->readable.loop)
		watch_set(&serial->readable, EPOLLIN);
	else if (serial->in_fd >= 0)
		read_input(serial);
}

void serial_init(struct serial *serial, int out_fd, int irq_fd)
{
	*serial = (struct serial){
		.io = { .read = serial_read, .write = serial_write },
		.out_fd = out_fd,
		.irq_fd = irq_fd,
		.in_fd = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.drained_fd = -1,
		/* 115200 baud, 8N1, as firmware would leave it. */
		.divisor = { 1, 0 },
		.line_control = UART_LCR_WLEN8,
		.modem_control = UART_MCR_OUT2,
	};
}

void serial_set_limit(struct serial *serial, const struct bucket_config *limit)
{
	bucket_init(&serial->limit, limit, clock_now_ms());
}

int serial_attach_input(struct serial *serial, struct loop *loop, int in_fd, struct error *err)
{
	AUTO_CLOSE int drained_fd = event_open();

	if (drained_fd < 0 ||
	    watch_start(&serial->drained, loop, drained_fd, EPOLLIN, on_drained) < 0)
		return error_errno(err, "serial port: cannot create an event");
	if (watch_start(&serial->readable, loop, in_fd, EPOLLIN, on_readable) < 0 &&
	    errno != EPERM) {
		error_errno(err, "serial port: cannot watch its input");
		watch_stop(&serial->drained);
		return -1;
	}
	serial->in_fd = in_fd;
	event_signal(drained_fd);

	pthread_mutex_lock(&serial->lock);
	serial->drained_fd = take_fd(&drained_fd);
	pthread_mutex_unlock(&serial->lock);
	return 0;
}

void serial_destroy(struct serial *serial)
{
	watch_stop(&serial->readable);
	watch_stop(&serial->drained);
	close_fd(&serial->drained_fd);
}

int serial_check_loaded(const struct serial *serial, struct error *err)
{
	if ((serial->interrupt_enable & ~IER_MASK) || (serial->modem_control & ~MCR_MASK))
		return error_set(err, "serial port: a register has bits that a 16550A lacks");
	if (serial->status_polls > POLLS_TO_LISTEN)
		return error_set(err, "serial port: the count of polls is out of range");
	return 0;
}

void serial_resume(struct serial *serial)
{
	pthread_mutex_lock(&serial->lock);
	serial->irq_raised = false;
	update_irq(serial);
	pthread_mutex_unlock(&serial->lock);
}
