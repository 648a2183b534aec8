/* hutch: runs commands in sandboxes, each of them a jailed microVM. */
#include <signal.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/text.h"
#include "sandbox/commands/commands.h"

#define NAME_COLUMN 20

/* In the order of the help. */
/* clang-format off */
static const struct command *const commands[] = {
	&command_run,
	&command_create,
	&command_exec,
	&command_shell,
	&command_cp,
	&command_ls,
	&command_inspect,
	&command_diff,
	&command_audit,
	&command_audits_ls,
	&command_audits_prune,
	&command_policy,
	&command_pause,
	&command_resume,
	&command_stop,
	&command_start,
	&command_rm,
	&command_snapshot,
	&command_fork,
	&command_snapshots_ls,
	&command_snapshots_describe,
	&command_snapshots_merge,
	&command_snapshots_rm,
	&command_image_import,
	&command_image_ls,
	&command_image_rm,
	&command_disk_merge,
	&command_disk_flatten,
	&command_disk_describe,
	&command_mcp,
	&command_doctor,
};
/* clang-format on */

/* What follows the word in a command's name: nothing, or a second word. NULL if it is not there. */
static const char *after_word(const struct command *command, const char *word)
{
	const char *rest = text_after(command->name, word);

	return !rest || !*rest ? rest : text_after(rest, " ");
}

/* Of one family of commands, or with NULL of all. */
static void print_help(const char *family, FILE *out)
{
	fprintf(out, "Usage: hutch COMMAND [ARGUMENT...]\n"
		     "Gives untrusted code a Linux machine of its own.\n\n");
	ARRAY_FOR_EACH(command, commands)
		if (!family || after_word(*command, family))
			fprintf(out, "  %-*s%s\n", NAME_COLUMN, (*command)->name,
				(*command)->summary);
	fputs("\n'hutch COMMAND --help' says more, and 'hutch --version' prints the version.\n",
	      out);
}

static bool asks_for_help(const char *word)
{
	return text_equal(word, "--help") || text_equal(word, "-h") || text_equal(word, "help");
}

static int dispatch(int argc, char **argv, struct error *err)
{
	/* Of the family that the first word names. */
	char members[256] = "";
	const char *last = NULL;

	if (argc < 2) {
		print_help(NULL, stderr);
		return EXIT_HUTCH_FAILED;
	}

	const char *first = argv[1], *second = argv[2] ?: "";

	if (text_equal(first, "--version")) {
		puts("hutch " HUTCH_VERSION);
		return EXIT_SUCCESS;
	}
	ARRAY_FOR_EACH(command, commands) {
		const char *rest = after_word(*command, first);

		if (rest && !*rest)
			return command_execute(*command, argc - 1, argv + 1, err);
		if (rest && text_equal(rest, second))
			return command_execute(*command, argc - 2, argv + 2, err);
		if (rest && last)
			text_append(members, sizeof(members), "%s%s", *members ? ", " : "", last);
		last = rest ?: last;
	}
	if (asks_for_help(*members ? second : first)) {
		print_help(*members ? first : NULL, stdout);
		return EXIT_SUCCESS;
	}
	if (*members)
		return error_set(err, "%s takes %s or %s: see 'hutch %s --help'", first, members,
				 last, first);
	return error_set(err, "there is no command '%s': see 'hutch --help'", first);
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
		command_report(&err);
	return code < 0 ? EXIT_HUTCH_FAILED : code;
}
