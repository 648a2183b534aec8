/* The relay, to whatever listens on a Unix socket. */
#include <err.h>
#include <stdlib.h>

#include "base/options.h"
#include "base/unix_socket.h"
#include "sandbox/relay.h"

struct settings {
	const char *socket;
	uint64_t terminal_streams;
	struct relay_command command;
};

#define FIELD(member) offsetof(struct settings, member)

static const struct option_spec options[] = {
	{ "socket", "PATH", option_string, FIELD(socket), .flags = OPTION_REQUIRED },
	{ "input", NULL, option_switch, FIELD(command.pass_input) },
	{ "terminal", "STREAMS", option_u64, FIELD(terminal_streams) },
	{ "start-timeout", "MS", option_u64, FIELD(command.start_timeout_ms) },
	{ "grace", "MS", option_u64, FIELD(command.grace_ms) },
	{ "timeout", "MS", option_u64, FIELD(command.timeout_ms) },
	{ "user", "USER", option_string, FIELD(command.user) },
	{ "directory", "PATH", option_string, FIELD(command.directory) },
	{ "make-directory", NULL, option_switch, FIELD(command.make_directory) },
	{ 0 },
};

int main(int argc, char **argv)
{
	struct settings settings = { 0 };
	struct error error = { 0 };
	struct loop loop;
	int first_operand = options_parse(options, argc, argv, &settings, &error);

	if (first_operand < 0 || loop_init(&loop, &error) < 0)
		errx(EXIT_FAILURE, "%s", error.message);
	settings.command.argv = argv + first_operand;
	settings.command.terminal_streams = (unsigned int)settings.terminal_streams;

	int fd = unix_connect(settings.socket, 0);

	if (fd < 0)
		err(EXIT_FAILURE, "cannot connect to %s", settings.socket);

	struct relay_result result = relay_run(&loop, fd, &settings.command, &error);

	if (error.message[0])
		warnx("%s", error.message);
	if (result.limits)
		warnx("limits %u", result.limits);
	return result.exit_code;
}
