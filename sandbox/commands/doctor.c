/* hutch doctor */
#include <stdlib.h>

#include "sandbox/commands/commands.h"
#include "sandbox/host.h"

static bool report(const struct host_need *need)
{
	struct host_lack lack;
	bool met = need->check(&lack) == 0;

	printf("%-9s%s\n", met ? "ok" : "LACKING", need->name);
	if (!met)
		printf("%9swhy: %s\n%9sfix: %s\n", "", lack.cause.message, "", lack.remedy);
	return met;
}

static int doctor(const struct settings *settings, struct error *err)
{
	bool all_met = true;

	for (const struct host_need *need = host_needs; need->name; need++)
		all_met &= report(need);
	puts(all_met ? "\nThis host can run sandboxes." : "\nThis host cannot run sandboxes.");
	return all_met ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_doctor = {
	.name = "doctor",
	.summary = "Say what this host lacks, and how to get it",
	.details = "Exits 1 if it lacks anything.",
	.examples = "hutch doctor\n",
	.run = doctor,
};
