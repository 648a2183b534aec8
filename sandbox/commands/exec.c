/* hutch exec and hutch shell */
#include "base/text.h"
#include "sandbox/commands/commands.h"
#include "sandbox/execute.h"
#include "sandbox/units.h"

static const struct option_spec exec_options[] = {
	{ "timeout", "TIME", units_time_ms, SETTING(timeout_ms),
	  "Kill the command and its children after this long" },
	{ 0 },
};

static int execute_in(const char *name, char *const *argv, const struct settings *settings,
		      struct error *err)
{
	AUTO_SESSION struct session session = { 0 };

	if (session_open(&session, name, err) < 0)
		return -1;
	return execute(&session, argv, settings, settings->timeout_ms, err);
}

static int exec(const struct settings *settings, struct error *err)
{
	const char *name = settings->operands[0];
	char **argv = settings->operands + 1;

	if (text_equal(*argv, "--"))
		argv++;
	else if (**argv == '-')
		return error_set(err, "options go before the name, as in: hutch exec %s %s -- ls",
				 *argv, name);
	if (!*argv)
		return error_set(err, "exec needs a command, as in: hutch exec %s -- ls", name);
	return execute_in(name, argv, settings, err);
}

static int shell(const struct settings *settings, struct error *err)
{
	static const char *const argv[] = { "/bin/sh", "-c",
					    "command -v bash >/dev/null && exec bash; exec /bin/sh",
					    NULL };
	struct settings interactive = *settings;

	interactive.interactive = true;
	interactive.terminal = isatty(STDIN_FILENO);
	return execute_in(settings->operands[0], (char *const *)argv, &interactive, err);
}

const struct command command_exec = {
	.name = "exec",
	.operands = "NAME [--] COMMAND [ARGUMENT...]",
	.summary = "Run a command in a sandbox",
	.details =
		"The exit codes are those of 'hutch run'. What the command leaves in the background stays.",
	.examples = "hutch exec base -- uname -a\n"
		    "hutch exec -i -w /src --timeout 90s base -- patch -p1 <fix.diff\n",
	.operands_min = 2,
	.operands_max = ANY_NUMBER,
	.takes_guest_command = true,
	.options = { execute_stream_options, execute_context_options, exec_options },
	.run = exec,
};

const struct command command_shell = {
	.name = "shell",
	.operands = "NAME",
	.summary = "Open a shell in a sandbox: bash if it has one, else sh",
	.examples = "hutch shell base\nhutch shell -u nobody -w /tmp base\n",
	.operands_min = 1,
	.operands_max = 1,
	.options = { execute_context_options },
	.run = shell,
};
