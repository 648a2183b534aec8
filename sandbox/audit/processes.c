#include "sandbox/audit/processes.h"

#include <string.h>

#include "guest/protocol.h"
#include "sandbox/record.h"

#define PROCESS_NAME_MAX 15

void audit_processes_drop_text(struct audit_processes *processes)
{
	buf_free(&processes->text);
	processes->text_cut_bytes = 0;
}

static void take_text(struct audit_processes *processes, const struct frame *frame)
{
	size_t kept = MIN(frame->length, AUDIT_PROCESS_TEXT_MAX - processes->text.length);

	buf_append(&processes->text, frame->payload, kept);
	processes->text_cut_bytes += frame->length - kept;
}

/* The string at `*offset` of a text in which each ends in a NUL; or NULL if there are no more. */
static json_t *next_string(const struct buf *text, size_t *offset)
{
	if (*offset >= text->length)
		return NULL;

	const char *string = (const char *)text->data + *offset;

	*offset += strlen(string) + 1;
	return audit_text(string);
}

static void take_exec(struct audit_processes *processes, struct audit_trail *trail,
		      const struct frame *frame)
{
	struct buf *text = &processes->text;
	size_t offset = 0;

	buf_append(text, "", 1);
	if (text->failed) {
		audit_trail_miss(trail, AUDIT_PROCESSES, 1);
		return;
	}

	json_t *program = next_string(text, &offset), *directory = next_string(text, &offset);
	json_t *argv = json_array();

	for (size_t i = 0; i < AUDIT_PROCESS_ARGUMENTS_MAX && offset < text->length; i++)
		record_append(&argv, next_string(text, &offset));

	uint64_t cut_bytes = processes->text_cut_bytes + text->length - offset;

	audit_trail_write(trail, AUDIT_PROCESSES, (const char *)text->data, "process",
			  json_pack("{s:I, s:I, s:I, s:o, s:o*, s:o, s:o*}", "pid",
				    (json_int_t)frame_word(frame, 0), "parent",
				    (json_int_t)frame_word(frame, 1), "uid",
				    (json_int_t)frame_word(frame, 2), "program", program,
				    "directory", directory, "argv", argv, "cut_bytes",
				    cut_bytes ? json_integer((json_int_t)cut_bytes) : NULL));
}

static void take_fork(struct audit_trail *trail, const struct frame *frame)
{
	size_t offset = MIN(frame->length, 2 * FRAME_WORD);
	char name[PROCESS_NAME_MAX + 1] = "";

	memcpy(name, frame->payload + offset, MIN(frame->length - offset, PROCESS_NAME_MAX));
	audit_trail_write(trail, AUDIT_PROCESSES, name, "fork",
			  json_pack("{s:I, s:I, s:o*}", "pid", (json_int_t)frame_word(frame, 0),
				    "parent", (json_int_t)frame_word(frame, 1), "name",
				    *name ? audit_text(name) : NULL));
}

bool audit_processes_take(struct audit_processes *processes, struct audit_trail *trail,
			  const struct frame *frame)
{
	uint32_t first = frame_word(frame, 0), second = frame_word(frame, 1);

	switch (frame->type) {
	case AGENT_HELLO:
		return true;
	case AGENT_STARTED:
		if (!processes->is_counting)
			processes->reports = first;
		processes->is_counting = true;
		return true;
	case AGENT_TRACE_COUNT:
		audit_trail_miss(trail, AUDIT_PROCESSES, first - processes->reports);
		processes->reports = first;
		processes->settled_tag = second ?: processes->settled_tag;
		return true;
	case AGENT_TRACE_FORK:
		processes->reports++;
		take_fork(trail, frame);
		return true;
	case AGENT_TRACE_TEXT:
		take_text(processes, frame);
		return true;
	case AGENT_TRACE_EXEC:
		processes->reports++;
		take_exec(processes, trail, frame);
		audit_processes_drop_text(processes);
		return true;
	default:
		return false;
	}
}
