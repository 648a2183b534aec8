/* One declaration for each command drives its parsing and its help. main.c lists them. */
#pragma once

#include <limits.h>

#include "sandbox/settings.h"

#define EXIT_TIMED_OUT 124
#define EXIT_HUTCH_FAILED 125

#define COMMAND_OPTION_TABLES 10
#define ANY_NUMBER INT_MAX

struct command {
	const char *name;     /* one word, or two for one of a family: "image ls" */
	const char *operands; /* as the usage line shows them */
	const char *summary;  /* a line with no full stop */
	const char *details;  /* what else a user must know, or NULL */
	const char *examples; /* whole command lines, each ending in a newline */

	int operands_min, operands_max;
	/* Its operands end in a command for the guest, so no option may follow the first. */
	bool takes_guest_command;
	/* Into `struct settings`. Every command has --help besides. */
	const struct option_spec *options[COMMAND_OPTION_TABLES];

	/*
	 * Returns hutch's exit code, or -1 for EXIT_HUTCH_FAILED. A message left in the error is
	 * printed last, whatever the code.
	 */
	int (*run)(const struct settings *settings, struct error *err);
	/* Or this, for each operand. A failure is reported at once, and the rest go on. */
	int (*each)(const char *operand, const struct settings *settings, struct error *err);
};

/* --force, for a command that removes. */
extern const struct option_spec command_force_options[];

/* argv[0] is the last word of its name. Returns as `run` does. */
MUST_CHECK int command_execute(const struct command *command, int argc, char **argv,
			       struct error *err);

void command_report(const struct error *err);
