#include "sandbox/audit/command.h"

#include <string.h>
#include <sys/stat.h>

#include "sandbox/record.h"

/* Output waits this long for more, so that a record holds more than a keystroke's echo. */
#define OUTPUT_DELAY_MS 500
/* What each record of output counts as, besides its text. */
#define OUTPUT_RECORD_COST 128
/* A log of this size takes no more output. */
#define OUTPUT_LOG_SIZE_MAX (512 * MIB)

static const struct {
	const char *name;
	enum audit_source source;
} ends[] = {
	[RELAY_EXITED] = { "exited", AUDIT_GUEST },
	[RELAY_KILLED] = { "killed", AUDIT_GUEST },
	[RELAY_OUT_OF_MEMORY] = { "out_of_memory", AUDIT_GUEST },
	[RELAY_INTERRUPTED] = { "interrupted", AUDIT_HOST },
	[RELAY_TIMED_OUT] = { "timed_out", AUDIT_HOST },
	[RELAY_CANCELLED] = { "lost", AUDIT_HOST },
	[RELAY_REFUSED] = { "failed", AUDIT_GUEST },
	[RELAY_FAILED] = { "failed", AUDIT_HOST },
	[RELAY_LOST] = { "lost", AUDIT_HOST },
	[RELAY_GARBLED] = { "lost", AUDIT_HOST },
};

static const struct {
	enum agent_limit bit;
	const char *name;
} limits[] = {
	{ AGENT_LIMIT_MEMORY, "memory" },
	{ AGENT_LIMIT_DISK, "disk" },
	{ AGENT_LIMIT_PROCESSES, "processes" },
};

static void on_started(struct relay_observer *observer, uint32_t pid)
{
	struct audit_command *audit = container_of(observer, struct audit_command, observer);

	audit->pid = pid;
	audit_write(&audit->log, AUDIT_GUEST, "exec_started",
		    json_pack("{s:s, s:I}", "exec", audit->id, "pid", (json_int_t)pid));
}

static void record_output(struct audit_command *audit, bool is_cut)
{
	const char *stream = audit->output_type == AGENT_STDOUT ? "stdout" :
			     audit->output_type == AGENT_STDERR ? "stderr" :
								  "terminal";

	timer_stop(&audit->output_timer);
	if (!audit->output.length && !is_cut)
		return;
	audit_write(&audit->log, AUDIT_GUEST, "output",
		    json_pack("{s:s, s:s, s:o, s:o*}", "exec", audit->id, "stream", stream, "text",
			      audit_bytes(audit->output.data, audit->output.length), "cut",
			      is_cut ? json_true() : NULL));
	audit->output_room -= MIN(audit->output_room, OUTPUT_RECORD_COST);
	buf_free(&audit->output);
}

static void output_is_due(struct timer *timer)
{
	record_output(container_of(timer, struct audit_command, output_timer), false);
}

static void on_output(struct relay_observer *observer, enum agent_frame type, const void *data,
		      size_t length)
{
	struct audit_command *audit = container_of(observer, struct audit_command, observer);
	bool was_cut = audit->output_cut_bytes;

	if (type != audit->output_type)
		record_output(audit, false);

	size_t kept = MIN(length, audit->output_room);

	audit->output_type = type;
	audit->output_room -= kept;
	audit->output_bytes += length;
	audit->output_cut_bytes += length - kept;
	if (was_cut)
		return;
	buf_append(&audit->output, data, kept);
	if (kept < length)
		record_output(audit, true);
	else if (!audit->output_timer.loop)
		timer_start(&audit->output_timer, audit->loop, OUTPUT_DELAY_MS, output_is_due);
}

/* Of each string, what comes before any of the `stops`. */
static json_t *list_strings(const char *const *strings, const char *stops)
{
	json_t *list = json_array();

	for (; strings && *strings; strings++)
		record_append(&list, audit_bytes(*strings, strcspn(*strings, stops)));
	return list;
}

int audit_command_begin(struct audit_command *audit, const char *log_id, struct loop *loop,
			const struct relay_command *command, struct error *err)
{
	struct stat log;

	*audit = (struct audit_command){ .observer = { on_started, on_output }, .loop = loop };
	if (audit_open(&audit->log, log_id, err) < 0)
		return -1;
	if (fstat(audit->log.fd, &log) == 0 && (uint64_t)log.st_size < OUTPUT_LOG_SIZE_MAX)
		audit->output_room = AUDIT_OUTPUT_MAX;
	audit_make_tag(audit->id);
	audit_write(&audit->log, AUDIT_HOST, "exec",
		    json_pack("{s:s, s:o, s:o, s:o*, s:o*, s:o*}", "exec", audit->id, "argv",
			      list_strings((const char *const *)command->argv, ""), "variables",
			      list_strings(command->variables, "="), "directory",
			      audit_text(command->directory), "user", audit_text(command->user),
			      "terminal", command->terminal_streams ? json_true() : NULL));
	return 0;
}

static void record_limit(struct audit_command *audit, enum audit_source source, const char *name)
{
	audit_write(&audit->log, source, "limit",
		    json_pack("{s:s, s:s}", "exec", audit->id, "limit", name));
}

void audit_command_end(struct audit_command *audit, struct relay_result result, int exit_code,
		       const char *message)
{
	record_output(audit, false);
	ARRAY_FOR_EACH(limit, limits)
		if (result.limits & limit->bit)
			record_limit(audit, AUDIT_GUEST, limit->name);
	if (result.end == RELAY_TIMED_OUT)
		record_limit(audit, AUDIT_HOST, "time");
	audit_write(&audit->log, ends[result.end].source, "exit",
		    json_pack("{s:s, s:s, s:i, s:o*, s:I, s:o*, s:o*}", "exec", audit->id, "end",
			      ends[result.end].name, "exit_code", exit_code, "pid",
			      audit->pid ? json_integer(audit->pid) : NULL, "output_bytes",
			      (json_int_t)audit->output_bytes, "cut_bytes",
			      audit->output_cut_bytes ?
				      json_integer((json_int_t)audit->output_cut_bytes) :
				      NULL,
			      "message", *message ? audit_text(message) : NULL));
	audit_close(&audit->log);
}
