/* hutch run */
#include <inttypes.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "guest/protocol.h"
#include "sandbox/commands/commands.h"
#include "sandbox/host.h"
#include "sandbox/relay.h"
#include "sandbox/sandbox.h"
#include "sandbox/units.h"

#define DEFAULT_MEMORY_MIB 512
/* A command that ignores Ctrl-C must not keep its sandbox alive. */
#define GRACE_MS 5000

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

static const struct option_spec options[] = {
	{ "cpus", "N", set_cpus, SETTING(cpus), "Processors, up to 32 (default: 1)" },
	{ "memory", "SIZE", set_memory, SETTING(memory_mib), "Memory (default: 512M)" },
	{ "timeout", "TIME", units_time_ms, SETTING(timeout_ms),
	  "Destroy the sandbox after this long, and exit 124" },
	{ "interactive", NULL, option_switch, SETTING(interactive), "Pass standard input", 0, 'i' },
	{ "tty", NULL, option_switch, SETTING(terminal), "Run the command on a terminal", 0, 't' },
	{ "env", "NAME[=VALUE]", add_variable, SETTING(variables), "Set a variable, or pass one on",
	  OPTION_REPEATABLE, 'e' },
	{ "workdir", "DIR", option_string, SETTING(directory), "Start there (default: /)", 0, 'w' },
	{ 0 },
};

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
			     run->sandbox.spec.memory_mib);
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
	const struct sandbox_spec spec = { settings->cpus ?: 1,
					   settings->memory_mib ?: DEFAULT_MEMORY_MIB };
	struct run run = { 0 };
	sigset_t interrupts;

	if (host_require_needs(err) < 0 || loop_init(&run.loop, err) < 0)
		return -1;
	relay_signals(&interrupts);
	sigprocmask(SIG_BLOCK, &interrupts, NULL);

	AUTO_CLOSE int fd = sandbox_boot(&run.sandbox, &spec, &run.loop, &interrupts, err);
	int code = fd < 0 ? conclude_failed_boot(&interrupts, err) :
			    run_command(&run, settings, argv, fd, err);

	sandbox_destroy(&run.sandbox);
	loop_destroy(&run.loop);
	return code;
}

static int run(const struct settings *settings, struct error *err)
{
	const char *terminal[] = { "TERM=xterm", NULL };
	struct settings own = *settings;

	if (!settings->operand_count)
		return error_set(err, "run needs a command, as in: hutch run -- uname -a");
	if (own.terminal && !own.variables.count)
		own.variables.items = terminal;
	return run_in_sandbox(&own, own.operands, err);
}

const struct command command_run = {
	.name = "run",
	.operands = "-- COMMAND [ARGUMENT...]",
	.summary = "Run a command in a new sandbox, then destroy the sandbox",
	.examples = "hutch run -- uname -a\n",
	.operands_max = ANY_NUMBER,
	.takes_guest_command = true,
	.options = { options },
	.run = run,
};
