/* hutch mcp */
#include "sandbox/commands/commands.h"
#include "sandbox/create.h"
#include "sandbox/execute.h"
#include "sandbox/mcp/server.h"
#include "sandbox/mounts.h"
#include "sandbox/sandbox.h"

static int mcp(const struct settings *settings, struct error *err)
{
	CLEANUP(grant_free) struct grant grant = { 0 };

	if (grant_init(&grant, settings, err) < 0)
		return -1;
	sandbox_sweep_transients();
	if (isatty(STDIN_FILENO))
		fputs("hutch: waiting for an MCP client's requests; Ctrl-D ends the server\n",
		      stderr);
	return server_run(&grant, err);
}

const struct command command_mcp = {
	.name = "mcp",
	.summary = "Serve sandboxes to an AI agent, by the Model Context Protocol",
	.details =
		"The agent starts it, and talks to it on standard input and output. The options hold for\n"
		"every sandbox, and no call can widen them. When it ends, only their audit logs stay.",
	.examples =
		"hutch mcp\n"
		"hutch mcp --image python:3.12 --mount .:/src -w /src --allow '*.example.com'\n",
	.options = { grant_options, create_machine_options, mount_options,
		     execute_context_options },
	.run = mcp,
};
