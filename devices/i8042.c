/* Linux waits up to half a second for each answer, so every step of its probe gets one at once. */
#include "devices/i8042.h"

#include <string.h>

#include "base/fd.h"

#define PORT_DATA 0
#define PORT_SYSTEM_CONTROL 1
#define PORT_COMMAND 4 /* reads as the status */

#define SYSTEM_TIMER_EXPIRED 0x20
#define STATUS_OUTPUT_FULL 0x01
#define STATUS_UNLOCKED 0x10
#define CONTROL_INTERRUPT 0x01
#define CONTROL_SELF_TEST_PASSED 0x04
#define CONTROL_TRANSLATE 0x40

enum {
	COMMAND_READ_CONTROL = 0x20,
	COMMAND_WRITE_CONTROL = 0x60,
	COMMAND_TEST_MOUSE_PORT = 0xa9,
	COMMAND_TEST_SELF = 0xaa,
	COMMAND_TEST_KEYBOARD_PORT = 0xab,
	COMMAND_READ_OUTPUTS = 0xd0,
	COMMAND_WRITE_OUTPUTS = 0xd1,
	COMMAND_ECHO_AS_MOUSE = 0xd3,
	COMMAND_WRITE_TO_MOUSE = 0xd4,
	COMMAND_RESET = 0xfe,
};

enum {
	KEYBOARD_IDENTIFY = 0xf2,
	KEYBOARD_ACK = 0xfa,
	KEYBOARD_RESET = 0xff,
};

static const struct fixed_reply {
	uint8_t command;
	uint8_t reply;
} fixed_replies[] = {
	{ COMMAND_TEST_MOUSE_PORT, 0x01 }, /* it is dead */
	{ COMMAND_TEST_SELF, 0x55 },
	{ COMMAND_TEST_KEYBOARD_PORT, 0x00 },
	{ COMMAND_READ_OUTPUTS, 0x03 }, /* out of reset, with A20 on */
};

const struct state_field i8042_state[] = {
	STATE_UINT(1, struct i8042_registers, control),
	STATE_UINT(2, struct i8042_registers, command),
	STATE_BOOL(3, struct i8042_registers, has_reply),
	STATE_UINT(4, struct i8042_registers, reply),
	STATE_BYTES(5, struct i8042_registers, buffer, length),
	STATE_END,
};

struct i8042_counts i8042_counts;

const struct metric_field i8042_metrics[] = {
	METRIC_COUNTER(struct i8042_counts, error_count),
	METRIC_COUNTER(struct i8042_counts, missed_read_count),
	METRIC_COUNTER(struct i8042_counts, missed_write_count),
	METRIC_COUNTER(struct i8042_counts, read_count),
	METRIC_COUNTER(struct i8042_counts, reset_count),
	METRIC_COUNTER(struct i8042_counts, write_count),
	METRIC_END,
};

/* The guest reads one byte for each interrupt. */
static void announce_byte(const struct i8042 *i8042)
{
	if (i8042->registers.length && (i8042->registers.control & CONTROL_INTERRUPT))
		event_signal(i8042->irq_fd);
}

static bool add_bytes(struct i8042_registers *registers, const uint8_t *bytes, size_t count)
{
	if (count > sizeof(registers->buffer) - registers->length)
		return false;
	memcpy(registers->buffer + registers->length, bytes, count);
	registers->length += count;
	return true;
}

static void set_reply(struct i8042_registers *registers, uint8_t reply)
{
	registers->has_reply = true;
	registers->reply = reply;
}

static uint8_t take_byte(struct i8042_registers *registers)
{
	uint8_t first = registers->buffer[0];

	if (registers->has_reply) {
		registers->has_reply = false;
		return registers->reply;
	}
	if (!registers->length)
		return 0;
	memmove(registers->buffer, registers->buffer + 1, --registers->length);
	return first;
}

/* The keyboard drops what it had yet to send, and agrees to everything. */
static void tell_keyboard(struct i8042_registers *registers, uint8_t byte)
{
	static const uint8_t id[] = { 0xab, 0x83 }, test_passed[] = { 0xaa };

	registers->buffer[0] = KEYBOARD_ACK;
	registers->length = 1;
	if (byte == KEYBOARD_IDENTIFY)
		add_bytes(registers, id, sizeof(id));
	if (byte == KEYBOARD_RESET)
		add_bytes(registers, test_passed, sizeof(test_passed));
}

static void write_data(struct i8042_registers *registers, uint8_t byte)
{
	if (!registers->command)
		tell_keyboard(registers, byte);
	if (registers->command == COMMAND_WRITE_CONTROL)
		registers->control = byte & ~CONTROL_TRANSLATE;
	/* The status does not mark it as the mouse's, which tells Linux that there is none. */
	if (registers->command == COMMAND_ECHO_AS_MOUSE)
		set_reply(registers, byte);
	registers->command = 0;
}

static bool takes_parameter(uint8_t command)
{
	return command == COMMAND_WRITE_CONTROL ||
	       (command >= COMMAND_WRITE_OUTPUTS && command <= COMMAND_WRITE_TO_MOUSE);
}

static void write_command(struct i8042 *i8042, uint8_t command)
{
	struct i8042_registers *registers = &i8042->registers;

	registers->command = takes_parameter(command) ? command : 0;
	ARRAY_FOR_EACH(fixed, fixed_replies)
		if (command == fixed->command)
			set_reply(registers, fixed->reply);
	if (command == COMMAND_READ_CONTROL)
		set_reply(registers, registers->control);
	if (command == COMMAND_RESET) {
		metric_count(&i8042_counts.reset_count);
		i8042->power->signal(i8042->power, POWER_RESET);
	}
}

static bool is_register(uint64_t offset, unsigned int size)
{
	return size == 1 && (offset == PORT_DATA || offset == PORT_COMMAND);
}

static uint8_t status(const struct i8042_registers *registers)
{
	return STATUS_UNLOCKED |
	       (registers->has_reply || registers->length ? STATUS_OUTPUT_FULL : 0);
}

static uint64_t i8042_read(struct io_device *io, uint64_t offset, unsigned int size)
{
	struct i8042 *i8042 = container_of(io, struct i8042, io);

	/* A kernel that calibrates its clock against the PIT spins until it sees this. */
	if (offset == PORT_SYSTEM_CONTROL)
		return SYSTEM_TIMER_EXPIRED;
	if (!is_register(offset, size)) {
		metric_count(&i8042_counts.missed_read_count);
		return 0;
	}
	metric_count(&i8042_counts.read_count);
	pthread_mutex_lock(&i8042->lock);

	uint8_t value =
		offset == PORT_DATA ? take_byte(&i8042->registers) : status(&i8042->registers);

	if (offset == PORT_DATA)
		announce_byte(i8042);
	pthread_mutex_unlock(&i8042->lock);
	return value;
}

static void i8042_write(struct io_device *io, uint64_t offset, unsigned int size, uint64_t value)
{
	struct i8042 *i8042 = container_of(io, struct i8042, io);

	if (!is_register(offset, size)) {
		metric_count(&i8042_counts.missed_write_count);
		return;
	}
	metric_count(&i8042_counts.write_count);
	pthread_mutex_lock(&i8042->lock);
	if (offset == PORT_DATA) {
		write_data(&i8042->registers, (uint8_t)value);
		announce_byte(i8042);
	} else {
		write_command(i8042, (uint8_t)value);
	}
	pthread_mutex_unlock(&i8042->lock);
}

void i8042_init(struct i8042 *i8042, struct power_line *power, int irq_fd)
{
	*i8042 = (struct i8042){
		.io = { .read = i8042_read, .write = i8042_write },
		.power = power,
		.irq_fd = irq_fd,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.registers.control = CONTROL_SELF_TEST_PASSED | CONTROL_INTERRUPT,
	};
}

int i8042_press_ctrl_alt_del(struct i8042 *i8042, struct error *err)
{
	static const uint8_t keys[] = { 0x14, 0x11, 0xe0, 0x71 };

	pthread_mutex_lock(&i8042->lock);
	bool fits = add_bytes(&i8042->registers, keys, sizeof(keys));

	announce_byte(i8042);
	pthread_mutex_unlock(&i8042->lock);
	if (fits)
		return 0;
	metric_count(&i8042_counts.error_count);
	return error_set(err, "the keyboard's buffer is full: the guest is not reading its keys");
}

void i8042_resume(struct i8042 *i8042)
{
	announce_byte(i8042);
}
