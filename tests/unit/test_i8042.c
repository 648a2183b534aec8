#include "base/fd.h"
#include "devices/i8042.h"
#include "tests/unit/unit.h"

#define DATA 0
#define COMMAND 4
#define OUTPUT_FULL 0x01
#define INPUT_FULL 0x02
#define FROM_MOUSE 0x20
#define CTRL_ALT_DEL "\x14\x11\xe0\x71"

static struct i8042 i8042;
static unsigned int events[2];

static void count_event(struct power_line *line, enum power_event event)
{
	events[event]++;
}

static void start(void)
{
	static struct power_line power = { count_event };

	i8042_init(&i8042, &power, event_open());
}

static uint8_t in(unsigned int port)
{
	return (uint8_t)i8042.io.read(&i8042.io, port, 1);
}

static void out(unsigned int port, uint8_t value)
{
	i8042.io.write(&i8042.io, port, 1, value);
}

static uint8_t ask(uint8_t command)
{
	out(COMMAND, command);
	ck_assert(in(COMMAND)&OUTPUT_FULL);
	return in(DATA);
}

static void set_control(uint8_t value)
{
	out(COMMAND, 0x60);
	out(DATA, value);
}

/* As Linux takes them: one for each interrupt. */
static void assert_keyboard_sends(const char *bytes)
{
	for (; *bytes; bytes++) {
		ck_assert(event_take(i8042.irq_fd) && in(COMMAND)&OUTPUT_FULL);
		ck_assert_uint_eq(in(DATA), (uint8_t)*bytes);
	}
	ck_assert(!event_take(i8042.irq_fd) && !(in(COMMAND)&OUTPUT_FULL));
}

TEST(test_i8042_resets_on_its_command_alone)
{
	start();
	for (unsigned int port = 0; port < I8042_SIZE; port++) {
		for (unsigned int value = 0; value < 256; value++) {
			events[POWER_RESET] = 0;
			out(port, value);
			ck_assert_uint_eq(events[POWER_RESET], port == COMMAND && value == 0xfe);
			/* Linux waits for this to clear before it resets. */
			ck_assert(!(in(COMMAND)&INPUT_FULL));
		}
	}
	ck_assert_uint_eq(events[POWER_OFF], 0);
	ck_assert_uint_eq(i8042_counts.reset_count, 1);
}

TEST(test_i8042_answers_each_step_of_linuxs_probe_at_once)
{
	start();
	out(COMMAND, 0xd1);
	out(DATA, 0xdf);
	ck_assert(!(in(COMMAND)&OUTPUT_FULL));
	ck_assert_uint_eq(ask(0xaa), 0x55);
	set_control(0x54);
	ck_assert_uint_eq(ask(0x20), 0x14); /* it does not translate */

	out(COMMAND, 0xd3);
	out(DATA, 0x5a);
	ck_assert_uint_eq(in(COMMAND) & (OUTPUT_FULL | FROM_MOUSE), OUTPUT_FULL);
	ck_assert_uint_eq(ask(0xa9), 1);

	set_control(0x05);
	out(DATA, 0xf2);
	assert_keyboard_sends("\xfa\xab\x83");
	out(DATA, 0xff);
	assert_keyboard_sends("\xfa\xaa");
	out(DATA, 0xf4);
	assert_keyboard_sends("\xfa");
}

TEST(test_i8042_keys_wait_behind_a_reply_and_for_the_interrupt_to_be_enabled)
{
	start();
	set_control(0);
	assert_ok(i8042_press_ctrl_alt_del(&i8042, &err));
	ck_assert_uint_eq(ask(0x20), 0);
	ck_assert(!event_take(i8042.irq_fd));
	set_control(1);
	assert_keyboard_sends(CTRL_ALT_DEL);
}

TEST(test_i8042_refuses_a_press_that_does_not_fit_whole)
{
	start();
	for (int i = 0; i < 4; i++)
		assert_ok(i8042_press_ctrl_alt_del(&i8042, &err));
	in(DATA);
	assert_refused(i8042_press_ctrl_alt_del(&i8042, &err), "buffer is full");
	assert_keyboard_sends("\x11\xe0\x71" CTRL_ALT_DEL CTRL_ALT_DEL CTRL_ALT_DEL);
}

TEST(test_i8042_keys_are_announced_again_after_a_load)
{
	AUTO_BUF struct buf saved = { 0 };

	start();
	assert_ok(i8042_press_ctrl_alt_del(&i8042, &err));
	in(DATA);
	state_save(&saved, i8042_state, &i8042.registers);
	start();
	assert_ok(state_load((struct state_reader){ saved.data, saved.length }, i8042_state,
			     &i8042.registers, &err));
	i8042_resume(&i8042);
	assert_keyboard_sends("\x11\xe0\x71");
}
