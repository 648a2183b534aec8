/* hutch doctor */
#include <stdlib.h>

#include "base/options.h"
#include "sandbox/commands.h"
#include "sandbox/host.h"

static const struct option_spec options[] = {
	{ "help", NULL, option_switch, 0, "Print this help", OPTION_OVERRIDES, 'h' },
	{ 0 },
};

static bool report(const struct host_need *need)
{
	struct host_lack lack;
	bool met = need->check(&lack) == 0;

	printf("%-9s%s\n", met ? "ok" : "LACKING", need->name);
	if (!met)
		printf("%9swhy: %s\n%9sfix: %s\n", "", lack.cause.message, "", lack.remedy);
	return met;
}

int command_doctor(int argc, char **argv, struct error *err)
{
	bool help = false, all_met = true;
	int first_operand = options_parse(options, argc, argv, &help, err);

	if (first_operand < 0)
		return -1;
	if (first_operand < argc)
		return error_set(err, "doctor takes no arguments");
	if (help) {
		puts("Usage: hutch doctor\n"
		     "Says what this host lacks, and how to get it. Exits 1 if it lacks anything.");
		return EXIT_SUCCESS;
	}
	for (const struct host_need *need = host_needs; need->name; need++)
		all_met &= report(need);
	puts(all_met ? "\nThis host can run sandboxes." : "\nThis host cannot run sandboxes.");
	return all_met ? EXIT_SUCCESS : EXIT_FAILURE;
}
