/* hutch run and hutch create */
#include "sandbox/commands/commands.h"
#include "sandbox/create.h"
#include "sandbox/execute.h"
#include "sandbox/mounts.h"
#include "sandbox/network.h"
#include "sandbox/relay.h"
#include "sandbox/sandbox.h"

#define NAME_STEM "box"

static const struct option_spec run_options[] = {
	{ "entrypoint", "PROGRAM", option_string, SETTING(entrypoint),
	  "In place of the image's entry point; '' for none" },
	{ "keep", NULL, option_switch, SETTING(keep), "Leave the sandbox running afterwards" },
	{ 0 },
};

/* As Docker has it: the entry point, and after it the operands or else the image's command. */
static int choose_command(struct option_list *argv, const json_t *spec,
			  const struct settings *settings, struct error *err)
{
	const json_t *config = json_object_get(spec, "config");
	const char *entrypoint = settings->entrypoint;

	if (entrypoint && *entrypoint && option_list(argv, entrypoint, err) < 0)
		return -1;
	if (!entrypoint &&
	    execute_add_strings(argv, json_object_get(config, "Entrypoint"), err) < 0)
		return -1;
	if (!entrypoint && !settings->operand_count &&
	    execute_add_strings(argv, json_object_get(config, "Cmd"), err) < 0)
		return -1;
	for (char **operand = settings->operands; *operand; operand++)
		if (option_list(argv, *operand, err) < 0)
			return -1;
	return argv->count ? 0 :
			     error_set(err, "run needs a command, as in: hutch run -- uname -a");
}

static int run(const struct settings *settings, struct error *err)
{
	CLEANUP(option_list_free) struct option_list argv = { 0 };
	AUTO_CREATION struct creation creation = { 0 };
	AUTO_SESSION struct session session = { 0 };
	sigset_t interrupts;

	/* The default image has no command, and saying so needs nothing of the host. */
	if (!settings->image && !settings->snapshot && !settings->operand_count &&
	    !settings->entrypoint)
		return choose_command(&argv, NULL, settings, err);
	sandbox_sweep_transients();
	if (create_prepare(&creation, settings, err) < 0 ||
	    choose_command(&argv, sandbox_spec(&creation.draft), settings, err) < 0 ||
	    (settings->keep && create_keep_context(&creation, settings, err) < 0))
		return -1;

	/* From here on, a signal waits for the sandbox to be destroyed. */
	relay_signals(&interrupts);
	sigprocmask(SIG_BLOCK, &interrupts, NULL);
	if (create_launch(&creation, settings->name, NAME_STEM, !settings->keep, &session, err) < 0)
		return session_failure(&session, err);
	if (settings->keep && !settings->name)
		fprintf(stderr, "hutch: this is sandbox %s\n", session.name);
	return execute(&session, (char *const *)argv.items, settings, 0, err);
}

static int create(const struct settings *settings, struct error *err)
{
	AUTO_CREATION struct creation creation = { 0 };
	AUTO_SESSION struct session session = { 0 };

	sandbox_sweep_transients();
	if (create_prepare(&creation, settings, err) < 0 ||
	    create_keep_context(&creation, settings, err) < 0)
		return -1;
	if (create_launch(&creation, settings->name, NAME_STEM, false, &session, err) < 0)
		return session_failure(&session, err);
	puts(session.name);
	return EXIT_SUCCESS;
}

const struct command command_run = {
	.name = "run",
	.operands = "[--] [COMMAND [ARGUMENT...]]",
	.summary = "Run a command in a new sandbox, then destroy the sandbox",
	.details =
		"The exit code is the command's, or 128+N if signal N ended it; 124 for the time limit;\n"
		"125 if hutch failed; 126 if the command cannot be run; 127 if it is not found.",
	.examples = "hutch run -- uname -a\n"
		    "hutch run -i --memory 1.5G --timeout 1m30s -- sort <words\n"
		    "hutch run -it --image python:3.12\n"
		    "hutch run --snapshot ready -w /src -- python3 -m unittest\n",
	.operands_max = ANY_NUMBER,
	.takes_guest_command = true,
	.options = { create_own_options, create_source_options, create_machine_options,
		     network_options, mount_options, execute_stream_options,
		     execute_context_options, run_options },
	.run = run,
};

const struct command command_create = {
	.name = "create",
	.summary = "Start a sandbox that stays, and print its name",
	.details =
		"It runs nothing until 'hutch exec'. Its commands all take -e, -w and -u from here.\n"
		"At its time limit it is stopped, and keeps its disk.",
	.examples = "hutch create --name base --image py --memory 1G\n"
		    "hutch create --snapshot ready --timeout 1h --label job=42\n",
	.options = { create_own_options, create_source_options, create_machine_options,
		     network_options, mount_options, execute_context_options },
	.run = create,
};
