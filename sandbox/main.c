/* hutch: runs commands in sandboxes, each of them a jailed microVM. */
#include <signal.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/text.h"
#include "sandbox/commands.h"

static const struct command {
	const char *name;
	command_main *main;
	const char *summary;
} commands[] = {
	{ "run", command_run, "Run a command in a new sandbox, then destroy the sandbox" },
	{ "disk", command_disk, "Merge, flatten or describe the layers of a drive" },
	{ "doctor", command_doctor, "Say what this host lacks, and how to get it" },
};

static void print_help(FILE *out)
{
	fputs("Usage: hutch COMMAND [ARGUMENT...]\n"
	      "Gives untrusted code a Linux machine of its own.\n\n",
	      out);
	ARRAY_FOR_EACH(command, commands)
		fprintf(out, "  %-10s%s\n", command->name, command->summary);
	fputs("\n'hutch COMMAND --help' says more, and 'hutch --version' prints the version.\n",
	      out);
}

static int dispatch(int argc, char **argv, struct error *err)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_HUTCH_FAILED;
	}

	const char *name = argv[1];

	if (text_equal(name, "--help") || text_equal(name, "-h") || text_equal(name, "help")) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (text_equal(name, "--version")) {
		puts("hutch " HUTCH_VERSION);
		return EXIT_SUCCESS;
	}
	ARRAY_FOR_EACH(command, commands)
		if (text_equal(name, command->name))
			return command->main(argc - 1, argv + 1, err);
	return error_set(err, "there is no command '%s': see 'hutch --help'", name);
}

int main(int argc, char **argv)
{
	struct error err = { 0 };

	/* Left ignored by a parent, it would make children vanish before they are waited for. */
	signal(SIGCHLD, SIG_DFL);

	int code = fd_reserve_standard() < 0 ? error_errno(&err, "cannot open /dev/null") :
					       dispatch(argc, argv, &err);

	if (fflush(stdout) && code == EXIT_SUCCESS)
		code = error_errno(&err, "cannot write to standard output");
	if (err.message[0])
		fprintf(stderr, "hutch: %s\n", err.message);
	return code < 0 ? EXIT_HUTCH_FAILED : code;
}
