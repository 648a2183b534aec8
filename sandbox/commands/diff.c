/* hutch diff */
#include <stdio_ext.h>
#include <sys/stat.h>

#include "base/formats/wire.h"
#include "guest/protocol.h"
#include "sandbox/audit/text.h"
#include "sandbox/commands/commands.h"
#include "sandbox/guest_text.h"
#include "sandbox/relay.h"
#include "sandbox/session.h"

#define PATIENCE_MS 120000
#define PATH_OFFSET (2 * FRAME_WORD)

static const struct option_spec diff_options[] = {
	{ "json", NULL, option_switch, SETTING(json), "Print a JSON array" },
	{ 0 },
};

static const struct {
	char letter;
	const char *name;
} changes[] = {
	[AGENT_CHANGE_ADDED] = { 'A', "added" },
	[AGENT_CHANGE_CHANGED] = { 'C', "changed" },
	[AGENT_CHANGE_DELETED] = { 'D', "deleted" },
	[AGENT_CHANGE_UNKNOWN] = { '?', "unknown" },
};

struct printer {
	bool as_json;
	uint64_t printed;
};

static const char *name_type(mode_t mode)
{
	return S_ISREG(mode) ? "file" :
	       S_ISDIR(mode) ? "directory" :
	       S_ISLNK(mode) ? "link" :
			       "special";
}

static int print_change(struct printer *printer, const struct frame *frame, struct error *err)
{
	uint32_t change = frame_word(frame, 0), mode = frame_word(frame, 1);
	AUTO_BUF struct buf line = { 0 };

	if (frame->length <= PATH_OFFSET || change >= ARRAY_SIZE(changes))
		return error_set(err, "the guest's agent sent a change that makes no sense");

	json_auto_t *path = audit_bytes(frame->payload + PATH_OFFSET, frame->length - PATH_OFFSET);
	json_auto_t *description = json_pack("{s:s, s:s, s:O}", "change", changes[change].name,
					     "type", name_type(mode), "path", path);

	if (printer->as_json) {
		buf_printf(&line, printer->printed++ ? ",\n" : "[\n");
		audit_append_json(&line, description);
	} else {
		buf_printf(&line, "%c ", changes[change].letter);
		audit_append_escaped(&line, json_string_value(path), json_string_length(path));
		buf_printf(&line, "\n");
	}
	if (!description || line.failed)
		return error_set(err, "there is no memory for a change");
	if (fwrite(line.data, 1, line.length, stdout) != line.length)
		return error_errno(err, "cannot write to standard output");
	return 0;
}

static int converse(struct wire *wire, struct printer *printer, struct error *err)
{
	const struct frame *frame = &wire->frame;
	char text[sizeof(err->message)];

	if (wire_send(wire, AGENT_DIFF, NULL, 0, err) < 0)
		return -1;
	while (wire_receive(wire, err) == 0) {
		if (frame->type == AGENT_EXITED)
			return 0;
		if (frame->type == AGENT_FAILED && frame->length >= FRAME_WORD)
			return error_set(err, "in the sandbox: %s",
					 guest_text_of_failure(text, sizeof(text), frame));
		if (frame->type != AGENT_HELLO && frame->type != AGENT_STARTED &&
		    frame->type != AGENT_CHANGE)
			return error_set(err, "the guest's agent sent a bad frame of type %u",
					 frame->type);
		if (frame->type == AGENT_CHANGE && print_change(printer, frame, err) < 0)
			return -1;
	}
	return -1;
}

static int diff(const struct settings *settings, struct error *err)
{
	AUTO_SESSION struct session session = { 0 };
	struct printer printer = { settings->json };
	struct wire wire;

	if (session_open(&session, settings->operands[0], err) < 0)
		return -1;

	AUTO_CLOSE int fd = session_dial(&session, err);

	if (fd < 0 || wire_open(&wire, fd, PATIENCE_MS, err) < 0)
		return session_failure(&session, err);

	int result = converse(&wire, &printer, err);

	wire_close(&wire);
	if (result == 0 && settings->json)
		puts(printer.printed ? "\n]" : "[]");
	if (result == 0)
		return 0;
	/* The reader of a pipe that has seen enough is no failure to speak of. */
	if (err->code == EPIPE) {
		__fpurge(stdout);
		err->message[0] = '\0';
		return RELAY_SIGNAL_BASE + SIGPIPE;
	}
	if (err->code == ECONNRESET)
		session_explain_loss(&session, err);
	return session_failure(&session, err);
}

const struct command command_diff = {
	.name = "diff",
	.operands = "NAME",
	.summary = "List the files that a sandbox has added, changed and deleted",
	.details =
		"Each line is A, C or D, and a path. It compares contents, modes and owners with\n"
		"the image's. The guest does the work, so root in it could hide a change.",
	.examples = "hutch diff base | sort -k2\n",
	.operands_min = 1,
	.operands_max = 1,
	.options = { diff_options },
	.run = diff,
};
