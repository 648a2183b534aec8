/* hutch run */
#include <inttypes.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "guest/protocol.h"
#include "sandbox/commands.h"
#include "sandbox/host.h"
#include "sandbox/relay.h"
#include "sandbox/sandbox.h"
#include "sandbox/units.h"

#define DEFAULT_MEMORY_MIB 512
/* A command that ignores Ctrl-C must not keep its sandbox alive. */
#define GRACE_MS 5000

struct settings {
	struct sandbox_spec spec;
	uint64_t timeout_ms;
	struct option_list variables;
	const char *directory;
	bool interactive;
	bool terminal;
	bool help;
};

struct run {
	struct loop loop;
	struct sandbox sandbox;
	struct timer lifetime;
};

static int set_cpus(void *field, const char *value, struct error *err)
{
	if (!text_to_u64(value, SANDBOX_CPUS_MAX, field) || !*(uint64_t *)field)
		return error_set(err, "'%s' is not a whole number from 1 to %d", value,
				 SANDBOX_CPUS_MAX);
	return 0;
}

static int set_memory(void *field, const char *value, struct error *err)
{
	if (units_size_mib(field, value, err) < 0)
		return -1;
	if (*(uint64_t *)field < SANDBOX_MEMORY_MIN_MIB)
		return error_set(err, "%s is too little: a guest needs %dM to boot", value,
				 SANDBOX_MEMORY_MIN_MIB);
	return 0;
}

/* A name alone passes this process's own variable on, if it has one. */
static int add_variable(void *field, const char *value, struct error *err)
{
	if (!*value || *value == '=')
		return error_set(err, "'%s' has no name", value);
	if (strchr(value, '='))
		return option_list(field, value, err);
	for (char **own = environ; *own; own++) {
		const char *rest = text_after(*own, value);

		if (rest && *rest == '=')
			return option_list(field, *own, err);
	}
	return 0;
}

#define FIELD(member) offsetof(struct settings, member)

static const struct option_spec options[] = {
	{ "cpus", "N", set_cpus, FIELD(spec.cpus), "Processors, up to 32 (default: 1)" },
	{ "memory", "SIZE", set_memory, FIELD(spec.memory_mib), "Memory (default: 512M)" },
	{ "timeout", "TIME", units_time_ms, FIELD(timeout_ms),
	  "Destroy the sandbox after this long, and exit 124" },
	{ "interactive", NULL, option_switch, FIELD(interactive), "Pass standard input", 0, 'i' },
	{ "tty", NULL, option_switch, FIELD(terminal), "Run the command on a terminal", 0, 't' },
	{ "env", "NAME[=VALUE]", add_variable, FIELD(variables), "Set a variable, or pass one on",
	  OPTION_REPEATABLE, 'e' },
	{ "workdir", "DIR", option_string, FIELD(directory), "Start there (default: /)", 0, 'w' },
	/* It does not override, as a later --help is the command's own. */
	{ "help", NULL, option_switch, FIELD(help), "Print this help", 0, 'h' },
	{ 0 },
};

static int print_help(void)
{
	puts("Usage: hutch run [OPTION...] -- COMMAND [ARGUMENT...]\n"
	     "Runs a command in a new sandbox, then destroys the sandbox.\n");
	options_print_help(options, stdout);
	puts("\nExamples:\n"
	     "  hutch run -- uname -a\n"
	     "  hutch run -i --memory 1.5G --timeout 1m30s -- sort <words\n"
	     "  hutch run -it -- sh\n\n"
	     "The exit code is the command's, or 128+N if signal N ended it; 124 for the time limit;\n"
	     "125 if hutch failed; 126 if the command cannot be run; 127 if it is not found.");
	return EXIT_SUCCESS;
}

static bool has_variable(const struct option_list *variables, const char *prefix)
{
	for (size_t i = 0; i < variables->count; i++)
		if (text_after(variables->items[i], prefix))
			return true;
	return false;
}

/* Not the host's own TERM: every image that describes any terminal describes this one. */
static int name_terminal(struct settings *settings, struct error *err)
{
	if (!settings->terminal || has_variable(&settings->variables, "TERM="))
		return 0;
	return option_list(&settings->variables, "TERM=xterm", err);
}

static void end_lifetime(struct timer *timer)
{
	loop_quit(&container_of(timer, struct run, lifetime)->loop);
}

/* Leaves a message wherever the exit code alone would puzzle. */
static int conclude(struct run *run, const struct settings *settings, struct relay_result result,
		    struct error *err)
{
	switch (result.end) {
	case RELAY_CANCELLED:
		error_format(err, ERROR_PLAIN, "the time limit of %g s (--timeout) is up",
			     (double)settings->timeout_ms / 1000);
		return EXIT_TIMED_OUT;
	case RELAY_OUT_OF_MEMORY:
		error_format(err, ERROR_PLAIN,
			     "the guest ran out of memory and killed the command: raise --memory "
			     "from %" PRIu64 "M",
			     settings->spec.memory_mib);
		break;
	case RELAY_LOST:
		sandbox_explain_loss(&run->sandbox, err);
		break;
	default:
		break;
	}
	return result.exit_code;
}

static int run_command(struct run *run, const struct settings *settings, char **argv, int agent_fd,
		       struct error *err)
{
	const struct relay_command command = {
		.argv = argv,
		.variables = settings->variables.items,
		.directory = settings->directory,
		.pass_input = settings->interactive,
		.terminal_streams = settings->terminal ? AGENT_ALL_STREAMS : 0,
		.start_timeout_ms = run->sandbox.boot_timeout_ms,
		.grace_ms = GRACE_MS,
	};

	if (settings->timeout_ms)
		timer_start(&run->lifetime, &run->loop, settings->timeout_ms, end_lifetime);
	return conclude(run, settings, relay_run(&run->loop, agent_fd, &command, err), err);
}

/* A boot that the user has interrupted is no failure of hutch's. */
static int conclude_failed_boot(const sigset_t *interrupts, struct error *err)
{
	int signal = sigtimedwait(interrupts, NULL, &(struct timespec){ 0 });

	if (signal < 0)
		return -1;
	err->message[0] = '\0';
	return RELAY_SIGNAL_BASE + signal;
}

static int run_in_sandbox(const struct settings *settings, char **argv, struct error *err)
{
	struct run run = { 0 };
	sigset_t interrupts;

	if (host_require_needs(err) < 0 || loop_init(&run.loop, err) < 0)
		return -1;
	relay_signals(&interrupts);
	sigprocmask(SIG_BLOCK, &interrupts, NULL);

	AUTO_CLOSE int fd =
		sandbox_boot(&run.sandbox, &settings->spec, &run.loop, &interrupts, err);
	int code = fd < 0 ? conclude_failed_boot(&interrupts, err) :
			    run_command(&run, settings, argv, fd, err);

	sandbox_destroy(&run.sandbox);
	loop_destroy(&run.loop);
	return code;
}

static void free_settings(struct settings *settings)
{
	free(settings->variables.items);
}

int command_run(int argc, char **argv, struct error *err)
{
	CLEANUP(free_settings) struct settings settings = { .spec = { 1, DEFAULT_MEMORY_MIB } };
	int first_operand = options_parse(options, argc, argv, &settings, err);

	if (first_operand < 0 || name_terminal(&settings, err) < 0)
		return -1;
	if (settings.help)
		return print_help();
	if (first_operand == argc)
		return error_set(err, "run needs a command, as in: hutch run -- uname -a");
	return run_in_sandbox(&settings, argv + first_operand, err);
}
