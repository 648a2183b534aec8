/* The devices that are not virtio's: their registers, their input, and their saved state. */
#include <fcntl.h>

#include "devices/acpi_sleep.h"
#include "devices/boot_timer.h"
#include "devices/i8042.h"
#include "devices/pl031.h"
#include "devices/serial.h"
#include "tests/fuzz/fuzz.h"

static struct serial serial;
static struct i8042 keyboard;
static struct pl031 rtc;
static struct acpi_sleep sleeper;
static struct boot_timer boot_timer;
static struct loop loop;
static int typed[2];

static const struct port {
	struct io_device *io;
	uint64_t size;
	const struct state_field *state;
	void *saved;
} ports[] = {
	{ &serial.io, SERIAL_SIZE, serial_state, &serial },
	{ &keyboard.io, I8042_SIZE, i8042_state, &keyboard.registers },
	{ &rtc.io, PL031_SIZE, pl031_state, &rtc },
	{ &sleeper.io, ACPI_SLEEP_SIZE },
	{ &boot_timer.io, BOOT_TIMER_SIZE },
};

static void ignore_power(struct power_line *line, enum power_event event)
{
}

static bool access_port(struct input step)
{
	const struct port *port = take_choice(&step, ports);
	unsigned int times = take_u8(&step), wanted = 1 << take_u8(&step) % 4;
	unsigned int size = MIN(wanted, port->size);
	uint64_t offset = take_u16(&step) % (port->size - size + 1);
	bool writes = step.left;
	uint64_t value = take_uint(&step, size);

	while (times--)
		if (writes)
			port->io->write(port->io, offset, size, value);
		else if (port->io->read)
			port->io->read(port->io, offset, size);
	return true;
}

static bool type(struct input step)
{
	if (!step.left || write(typed[1], step.data, step.left) < 0)
		close_fd(&typed[1]);
	return true;
}

static bool press_keys(struct input step)
{
	succeeds(i8042_press_ctrl_alt_del(&keyboard, &err));
	return true;
}

/* False if the damaged state is refused, which is the end of the machine. */
static bool restore(struct input step)
{
	const struct port *port = take_choice(&step, ports);
	AUTO_BUF struct buf state = { 0 };

	if (!port->state)
		return true;
	state_save(&state, port->state, port->saved);
	input_damage(step, state.data, state.length);
	if (!succeeds(state_load((struct state_reader){ state.data, state.length }, port->state,
				 port->saved, &err)) ||
	    !succeeds(serial_check_loaded(&serial, &err))) {
		ck_assert_msg(step.left, "its own state is refused");
		return false;
	}
	serial_resume(&serial);
	i8042_resume(&keyboard);
	return true;
}

static bool (*const actions[])(struct input step) = { access_port, type, press_keys, restore };

void fuzz_one(struct input in)
{
	static struct power_line power = { ignore_power };
	struct input step = next_step(&in);
	uint8_t limit = take_u8(&step);
	AUTO_CLOSE int out_fd = open("/dev/null", take_u8(&step) & 1 ? O_RDONLY : O_WRONLY);

	assert_ok(loop_init(&loop, &err));
	ck_assert(pipe2(typed, O_NONBLOCK) == 0);
	serial_init(&serial, out_fd, -1);
	serial_set_limit(&serial, &(struct bucket_config){ limit, limit, 1000 });
	assert_ok(serial_attach_input(&serial, &loop, typed[0], &err));
	i8042_init(&keyboard, &power, -1);
	pl031_init(&rtc);
	acpi_sleep_init(&sleeper, &power, 5);
	boot_timer_init(&boot_timer);

	while (take_step(&in, &step)) {
		__auto_type action = *take_choice(&step, actions);

		if (!action(step))
			break;
		loop_run_once(&loop, 0);
	}
	serial_destroy(&serial);
	loop_destroy(&loop);
	close_fd(&typed[0]);
	close_fd(&typed[1]);
}
