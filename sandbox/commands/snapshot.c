/* hutch snapshot and hutch fork */

#include "sandbox/commands/commands.h"
#include "sandbox/create.h"
#include "sandbox/network.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"
#include "sandbox/units.h"

#define CHILDREN_MAX 1000

static int set_count(void *field, const char *value, struct error *err)
{
	return units_count(field, value, CHILDREN_MAX, err);
}

static const struct option_spec fork_options[] = {
	{ "count", "N", set_count, SETTING(count), "How many (default: 1)", 0, 'n' },
	{ 0 },
};

/* Makes a draft of a snapshot, whose name is NULL for a fork. */
static int save(const char *name, const char *snapshot, struct entry *draft, struct error *err)
{
	AUTO_SESSION struct session session = { 0 };

	if (session_open(&session, name, err) < 0 || entry_draft(draft, ENTRY_SNAPSHOT, err) < 0)
		return -1;
	return session_save(&session, snapshot, draft, err);
}

static int snapshot(const struct settings *settings, struct error *err)
{
	const char *name = settings->operands[1];
	AUTO_ENTRY struct entry draft = { 0 };

	if (store_check_unused(ENTRY_SNAPSHOT, name, err) < 0 ||
	    save(settings->operands[0], name, &draft, err) < 0)
		return -1;
	return entry_publish(&draft, name, err);
}

static int make_child(const struct entry *saved, const struct settings *settings, struct error *err)
{
	AUTO_CREATION struct creation creation = { 0 };
	AUTO_SESSION struct session session = { 0 };

	if (create_prepare_clone(&creation, saved, settings, err) < 0)
		return -1;
	if (create_launch(&creation, settings->name, settings->operands[0], false, &session, err) <
	    0)
		return session_failure(&session, err);
	puts(session.name);
	return fflush(stdout) ? error_errno(err, "cannot write to standard output") : EXIT_SUCCESS;
}

static int fork_sandbox(const struct settings *settings, struct error *err)
{
	AUTO_ENTRY struct entry saved = { 0 };
	int code = EXIT_SUCCESS;

	if (settings->name && settings->count > 1)
		return error_set(err, "--name can name only one child: leave out --count");
	if (settings->publish.count && settings->count > 1)
		return error_set(err,
				 "--publish can give a port to only one child: leave out --count");
	if ((settings->name && store_check_unused(ENTRY_SANDBOX, settings->name, err) < 0) ||
	    save(settings->operands[0], NULL, &saved, err) < 0)
		return -1;
	for (uint64_t made = 0; code == EXIT_SUCCESS && made < MAX(settings->count, 1); made++)
		code = make_child(&saved, settings, err);
	return code;
}

const struct command command_snapshot = {
	.name = "snapshot",
	.operands = "NAME SNAPSHOT",
	.summary = "Save a sandbox's processes, memory and disk, while it carries on",
	.examples = "hutch snapshot base ready\nhutch run --snapshot ready -- make test\n",
	.operands_min = 2,
	.operands_max = 2,
	.run = snapshot,
};

const struct command command_fork = {
	.name = "fork",
	.operands = "NAME",
	.summary = "Clone a running sandbox, and print the children's names",
	.details = "Each child goes on from the same instant, with a disk of its own.",
	.examples = "hutch fork base --count 8\nhutch fork base --name attempt --timeout 10m\n",
	.operands_min = 1,
	.operands_max = 1,
	.options = { fork_options, create_own_options, network_options },
	.run = fork_sandbox,
};
