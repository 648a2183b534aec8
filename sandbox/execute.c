#include "sandbox/execute.h"

#include <inttypes.h>

#include "base/text.h"
#include "sandbox/audit/command.h"
#include "sandbox/command.h"
#include "sandbox/record.h"
#include "sandbox/relay.h"
#include "sandbox/streams.h"
#include "sandbox/units.h"

/* A command that ignores Ctrl-C must not keep its caller waiting. */
#define GRACE_MS 5000
/* Many commands at once may each have to wait their turn on one emulated processor. */
#define START_TIMEOUT_MS 120000

struct execution {
	struct session *session;
	struct loop loop;
	struct watch keeper;
	struct audit_command audit;
};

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

const struct option_spec execute_stream_options[] = {
	{ "interactive", NULL, option_switch, SETTING(interactive), "Pass standard input", 0, 'i' },
	{ "tty", NULL, option_switch, SETTING(terminal), "Run the command on a terminal", 0, 't' },
	{ 0 },
};

const struct option_spec execute_context_options[] = {
	{ "env", "NAME[=VALUE]", add_variable, SETTING(variables), "Set a variable, or pass one on",
	  OPTION_REPEATABLE, 'e' },
	{ "workdir", "DIR", option_string, SETTING(directory),
	  "Start there (default: the image's, or /)", 0, 'w' },
	{ "user", "USER[:GROUP]", option_string, SETTING(user),
	  "Run as that user (default: the image's, or root)", 0, 'u' },
	{ 0 },
};

int execute_add_strings(struct option_list *list, const json_t *strings, struct error *err)
{
	for (size_t i = 0; i < json_array_size(strings); i++)
		if (option_list(list, json_string_value(json_array_get(strings, i)) ?: "", err) < 0)
			return -1;
	return 0;
}

/* Of two with one name, the later holds. */
static int gather_variables(struct option_list *list, const json_t *spec,
			    const struct settings *settings, struct error *err)
{
	/* Not the host's own TERM: every image that describes any terminal describes this one. */
	if ((settings->terminal && option_list(list, "TERM=xterm", err) < 0) ||
	    execute_add_strings(list, json_object_get(json_object_get(spec, "config"), "Env"),
				err) < 0 ||
	    execute_add_strings(list, json_object_get(spec, "env"), err) < 0)
		return -1;
	for (size_t i = 0; i < settings->variables.count; i++)
		if (option_list(list, settings->variables.items[i], err) < 0)
			return -1;
	return 0;
}

static const char *image_text(const json_t *spec, const char *key)
{
	const char *text = record_text(json_object_get(spec, "config"), key);

	return text && *text ? text : NULL;
}

const char *execute_default_user(const json_t *spec)
{
	return record_text(spec, "user") ?: image_text(spec, "User");
}

/* When the sandbox ends for another reason, what the command wrote is still to be read. */
static void hear_keeper(struct watch *watch, uint32_t events)
{
	struct execution *execution = container_of(watch, struct execution, keeper);

	if (!session_take_event(execution->session))
		watch_stop(watch);
	if (record_number(execution->session->stopping, "exit_code") == EXIT_TIMED_OUT)
		loop_quit(&execution->loop);
}

/* A terminal may be in raw mode, where a newline alone does not return the cursor. */
static void show_hint(const char *text)
{
	AUTO_BUF struct buf line = { 0 };

	buf_printf(&line, "hutch: %s%s\n", text, isatty(STDERR_FILENO) ? "\r" : "");
	(void)!streams_write(STDERR_FILENO, line.data, line.length);
}

/* The keeper has had the report of a denial before the command could know of it. */
static void catch_up_on_hints(struct session *session)
{
	struct error ignored;

	if (!session->stopping)
		(void)!session_ask(session, "ping", &ignored);
}

static void report_limits(const json_t *spec, struct relay_result result)
{
	char size[16];

	if (result.limits & AGENT_LIMIT_MEMORY || result.end == RELAY_OUT_OF_MEMORY)
		fprintf(stderr,
			"hutch: the guest ran out of memory and killed %s: raise --memory from "
			"%" PRIu64 "M\n",
			result.end == RELAY_OUT_OF_MEMORY ? "the command" : "a process",
			record_number(spec, "memory_mib"));
	if (result.limits & AGENT_LIMIT_DISK)
		fprintf(stderr, "hutch: the sandbox's disk is full: raise --disk from %s\n",
			units_format_size(size, sizeof(size),
					  record_number(spec, "disk_mib") * MIB));
	if (result.limits & AGENT_LIMIT_PROCESSES)
		fputs("hutch: the sandbox reached its limit on processes, which grows with --memory\n",
		      stderr);
}

/* By the guest, as it shut down at the keeper's word. */
static bool was_cut_short(const struct session *session, struct relay_result result)
{
	int signal = result.exit_code - RELAY_SIGNAL_BASE;

	return result.end == RELAY_KILLED && (signal == SIGTERM || signal == SIGKILL) &&
	       session->stopping && !record_flag(session->stopping, "is_guests_wish");
}

static int conclude(struct session *session, const struct relay_command *command,
		    struct relay_result result, struct error *err)
{
	if (result.end != RELAY_LOST && result.end != RELAY_CANCELLED)
		catch_up_on_hints(session);
	report_limits(session->spec, result);
	if (result.end == RELAY_TIMED_OUT)
		error_format(err, ERROR_PLAIN, "the command's time limit of %g s (--timeout) is up",
			     (double)command->timeout_ms / 1000);
	if (result.end != RELAY_LOST && result.end != RELAY_CANCELLED &&
	    !was_cut_short(session, result))
		return result.exit_code;
	session_explain_loss(session, err);
	return session_failure(session, err);
}

static int run_audited(struct execution *execution, int agent_fd, struct relay_command *command,
		       struct error *err)
{
	struct audit_command *audit = &execution->audit;
	struct session *session = execution->session;

	if (audit_command_begin(audit, session->audit_id, &execution->loop, command, err) < 0)
		return -1;
	command->observer = &audit->observer;

	struct relay_result result = relay_run(&execution->loop, agent_fd, command, err);
	int code = conclude(session, command, result, err);

	audit_command_end(audit, result, code, err->message);
	return code;
}

static int relay(struct session *session, struct relay_command *command, struct error *err)
{
	struct execution execution = { session };
	AUTO_CLOSE int agent_fd = session_dial(session, err);

	if (agent_fd < 0)
		return session_failure(session, err);
	if (loop_init(&execution.loop, err) < 0)
		return -1;

	int code = watch_start(&execution.keeper, &execution.loop, session->fd, EPOLLIN,
			       hear_keeper) < 0 ?
			   error_errno(err, "cannot watch the sandbox's keeper") :
			   run_audited(&execution, agent_fd, command, err);

	watch_stop(&execution.keeper);
	loop_destroy(&execution.loop);
	return code;
}

int execute(struct session *session, char *const *argv, const struct settings *settings,
	    uint64_t timeout_ms, struct error *err)
{
	const json_t *spec = session->spec;
	const char *directory = settings->directory ?: record_text(spec, "workdir");
	CLEANUP(option_list_free) struct option_list variables = { 0 };

	if (gather_variables(&variables, spec, settings, err) < 0)
		return -1;

	struct relay_command command = {
		.argv = argv,
		.variables = variables.items,
		.directory = directory ?: image_text(spec, "WorkingDir"),
		.make_directory = !directory && image_text(spec, "WorkingDir"),
		.user = settings->user ?: execute_default_user(spec),
		.pass_input = settings->interactive,
		.terminal_streams = settings->terminal ? AGENT_ALL_STREAMS : 0,
		.start_timeout_ms = START_TIMEOUT_MS,
		.timeout_ms = timeout_ms,
		.grace_ms = GRACE_MS,
		.kill_on_signal = settings->kill_on_signal,
	};

	session->show_hint = show_hint;
	return relay(session, &command, err);
}
