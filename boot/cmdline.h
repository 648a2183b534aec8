/* The kernel's command line: the user's arguments, then the monitor's, then those for init. */
#pragma once

#include "boot/boot.h"

struct cmdline {
	char text[BOOT_CMDLINE_SIZE];
	size_t length;	       /* goes on counting when `text` is full */
	const char *init_args; /* the user's, from "--" on */
	bool in_quotes;
};

/* Starts with the source's arguments or the default ones, and names its root device. */
void cmdline_start(struct cmdline *cmdline, const struct boot_source *source);
/* Whether the kernel's own arguments have this word so far. */
bool cmdline_has(const struct cmdline *cmdline, const char *word);
PRINTF(2, 3) void cmdline_add(struct cmdline *cmdline, const char *format, ...);
/* Ends it with init's arguments. `length_max` is the kernel's own limit, without the NUL. */
MUST_CHECK int cmdline_finish(struct cmdline *cmdline, size_t length_max, struct error *err);
