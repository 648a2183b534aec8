/* The devices that are a single register: ACPI's sleep register and the boot timer. */
#include <fcntl.h>
#include <regex.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "devices/acpi_sleep.h"
#include "devices/boot_timer.h"
#include "tests/unit/unit.h"

static unsigned int events[2];

static void count_event(struct power_line *line, enum power_event event)
{
	events[event]++;
}

static struct power_line power = { count_event };

TEST(test_acpi_sleep_powers_off_only_when_that_type_is_enabled)
{
	struct acpi_sleep sleep;

	acpi_sleep_init(&sleep, &power, 5);
	sleep.io.write(&sleep.io, 0, 1, 0x80); /* clears the wake status */
	sleep.io.write(&sleep.io, 0, 1, 5 << 2);
	sleep.io.write(&sleep.io, 0, 1, 3 << 2 | 0x20);
	ck_assert_uint_eq(events[POWER_OFF], 0);
	sleep.io.write(&sleep.io, 0, 1, 5 << 2 | 0x20);
	ck_assert(events[POWER_OFF] == 1 && events[POWER_RESET] == 0);
}

TEST(test_boot_timer_logs_firecrackers_line_for_the_magic_byte_alone)
{
	struct boot_timer timer;
	char line[256] = "";
	regex_t pattern;
	int log[2];

	ck_assert_int_eq(pipe2(log, O_NONBLOCK), 0);
	log_configure(&(struct log_settings){ .fd = log[1], .level = LOG_INFO });
	boot_timer_init(&timer);
	timer.start_ns -= 7000 * NS_PER_S;
	timer.io.write(&timer.io, 0, 1, 122);
	timer.io.write(&timer.io, 0, 4, 123);
	timer.io.write(&timer.io, 1, 1, 123);
	ck_assert_int_eq(read(log[0], line, sizeof(line) - 1), -1);

	timer.io.write(&timer.io, 0, 1, 123);
	ck_assert_int_gt(read(log[0], line, sizeof(line) - 1), 0);
	ck_assert_int_eq(regcomp(&pattern,
				 "] Guest-boot-time = (7[0-9]{6})[0-9]{3} us \\1 ms, "
				 "[ 0-9]{6} CPU us [0-9]+ CPU ms\n$",
				 REG_EXTENDED),
			 0);
	ck_assert_msg(regexec(&pattern, line, 0, NULL, 0) == 0, "%s", line);
	regfree(&pattern);
}
