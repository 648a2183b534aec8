#include "sandbox/keeper/console.h"
#include "tests/unit/unit.h"

static struct console console;

static void print(const char *text)
{
	for (; *text; text++)
		console_add(&console, text, 1);
}

TEST(test_console_keeps_the_first_panic_through_the_trace_that_follows)
{
	print("hutch-init: cannot listen\r\n"
	      "[    0.1] Kernel panic - not syncing: Attempted to kill init!\r\n"
	      "[    0.2] ---[ end Kernel panic - not syncing: again ]---\r\n"
	      "[    0.3] Kernel Offset: disabled\r\n\r\n");
	ck_assert_str_eq(console.panic, "Attempted to kill init!");
	ck_assert_str_eq(console.complaint, "hutch-init: cannot listen");
	ck_assert_str_eq(console.last_line, "[    0.3] Kernel Offset: disabled");
	ck_assert(!console.short_of_memory);
}

TEST(test_console_notices_a_lack_of_memory)
{
	print("[    0.1] Kernel panic - not syncing: System is deadlocked on memory\n");
	ck_assert(console.short_of_memory);
}

TEST(test_console_keeps_only_short_printable_lines_of_any_bytes)
{
	static char noise[1 << 16];

	memset(noise, 0x1b, sizeof(noise));
	console_add(&console, noise, sizeof(noise));
	print("\n");
	ck_assert_uint_eq(strspn(console.last_line, "?"), CONSOLE_LINE_MAX - 1);

	unit_fill(noise, sizeof(noise), 1);
	for (size_t i = 0; i < sizeof(noise); i++) {
		console_add(&console, &noise[i], 1);
		for (const char *c = console.last_line; noise[i] == '\n' && *c; c++)
			ck_assert(*c >= ' ' && *c <= '~');
	}
}
