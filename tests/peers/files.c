/*
 * The server of one mount, on the listening socket that is its standard input. Its reports go to
 * its standard output.
 */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/options.h"
#include "sandbox/files/process.h"

static struct rules rules;

static int add_hide(void *field, const char *glob, struct error *error)
{
	return rules_add(&rules, RULE_HIDE, glob, error);
}

static int add_unhide(void *field, const char *glob, struct error *error)
{
	return rules_add(&rules, RULE_UNHIDE, glob, error);
}

static int add_protect(void *field, const char *glob, struct error *error)
{
	return rules_add(&rules, RULE_PROTECT, glob, error);
}

static int add_unprotect(void *field, const char *glob, struct error *error)
{
	return rules_add(&rules, RULE_UNPROTECT, glob, error);
}

static const struct option_spec options[] = {
	{ "directory", "PATH", option_string, offsetof(struct files_process, directory), "",
	  OPTION_REQUIRED },
	{ "read-only", NULL, option_switch, offsetof(struct files_process, read_only), "" },
	{ "nodes", "N", option_u64, offsetof(struct files_process, nodes_max), "" },
	{ "hide", "GLOB", add_hide, 0, "", OPTION_REPEATABLE },
	{ "unhide", "GLOB", add_unhide, 0, "", OPTION_REPEATABLE },
	{ "protect", "GLOB", add_protect, 0, "", OPTION_REPEATABLE },
	{ "unprotect", "GLOB", add_unprotect, 0, "", OPTION_REPEATABLE },
	{ 0 },
};

int main(int argc, char **argv)
{
	struct files_process process = { .rules = &rules,
					 .nodes_max = FILES_NODES_MAX,
					 .listener_fd = STDIN_FILENO,
					 .report_fd = STDOUT_FILENO };
	struct error error;

	if (rules_init(&rules, &error) < 0 ||
	    options_parse(options, argc, argv, &process, &error) < 0)
		errx(EXIT_FAILURE, "%s", error.message);
	rules_set_top(&rules, process.directory);
	if (files_process_confine(&process, &error) < 0 ||
	    files_process_serve(&process, &error) < 0)
		errx(EXIT_FAILURE, "%s", error.message);
	return EXIT_SUCCESS;
}
