#include "sandbox/audit/timeline.h"

#include <string.h>

#include "base/text.h"
#include "sandbox/record.h"

#define TIME_WIDTH (sizeof("2000-01-01 00:00:00.000") - 1)
#define SOURCE_END (TIME_WIDTH + sizeof(" guest") - 1)
#define EVENT_END (SOURCE_END + sizeof(" exec_started") - 1)

/* The members that need no name, in order. Any other follows as NAME=VALUE. */
static const struct {
	const char *event;
	const char *members[3];
} leads[] = {
	{ "created", { "name" } },
	{ "stopped", { "reason" } },
	{ "limit", { "limit" } },
	{ "exec", { "argv" } },
	{ "output", { "stream" } },
	{ "exit", { "end", "exit_code" } },
	{ "process", { "argv" } },
	{ "fork", { "name" } },
	{ "copy", { "direction", "from", "to" } },
	{ "file", { "change", "path", "new_path" } },
	{ "connected", { "host", "port" } },
	{ "disconnected", { "host", "port" } },
	{ "unreached", { "host", "port" } },
	{ "file_denied", { "path" } },
	{ "untraced", { "reason" } },
	{ "denied", { "host", "port" } },
	{ "loss", { "count", "what", "reason" } },
};

static void append_scalar(struct buf *out, const json_t *value)
{
	if (json_is_string(value))
		audit_append_word(out, value);
	else
		audit_append_json(out, value);
}

static void append_value(struct buf *out, const json_t *value)
{
	if (!json_is_array(value)) {
		append_scalar(out, value);
		return;
	}
	buf_printf(out, "[");
	for (size_t i = 0; i < json_array_size(value); i++) {
		buf_append(out, " ", i > 0);
		append_scalar(out, json_array_get(value, i));
	}
	buf_printf(out, "]");
}

static void pad(struct buf *out, size_t length)
{
	buf_printf(out, "%*s", (int)(length - MIN(length, out->length)), "");
}

static void append_head(struct buf *out, const json_t *record)
{
	const char *source = record_text(record, "source"), *event = record_text(record, "event");
	size_t start = out->length;
	char time[TIME_WIDTH + 1];

	text_copy(time, sizeof(time), record_text(record, "time") ?: "-");
	if (strchr(time, 'T'))
		*strchr(time, 'T') = ' ';
	audit_append_escaped(out, time, strlen(time));
	pad(out, start + TIME_WIDTH + 1);
	audit_append_escaped(out, source, strlen(source));
	pad(out, start + SOURCE_END + 1);
	audit_append_escaped(out, event, strlen(event));
}

static void append_leads(struct buf *out, json_t *record, const char *event)
{
	ARRAY_FOR_EACH(lead, leads) {
		if (!text_equal(lead->event, event))
			continue;
		ARRAY_FOR_EACH(member, lead->members) {
			const json_t *value = *member ? json_object_get(record, *member) : NULL;

			if (!value)
				continue;
			buf_printf(out, " ");
			append_value(out, value);
			json_object_del(record, *member);
		}
	}
}

static void append_others(struct buf *out, json_t *record)
{
	const char *name;
	json_t *value;

	json_object_foreach(record, name, value) {
		bool is_empty = (json_is_array(value) && !json_array_size(value)) ||
				(json_is_object(value) && !json_object_size(value));

		if (is_empty || json_is_null(value))
			continue;
		buf_printf(out, " ");
		audit_append_escaped(out, name, strlen(name));
		buf_printf(out, "=");
		append_value(out, value);
	}
}

static void append_quotation(struct buf *out, const char *text, size_t length)
{
	while (length) {
		const char *newline = memchr(text, '\n', length);
		size_t line = newline ? (size_t)(newline - text) : length;
		bool ends_in_return = newline && line && newline[-1] == '\r';

		buf_printf(out, "%*s | ", (int)SOURCE_END, "");
		audit_append_escaped(out, text, line - ends_in_return);
		buf_printf(out, "\n");
		text += line + !!newline;
		length -= line + !!newline;
	}
}

void audit_append_timeline(struct buf *out, json_t *record)
{
	static const char *const set_apart[] = { "version", "time", "source", "event", "text" };
	json_auto_t *event = json_incref(json_object_get(record, "event"));
	json_auto_t *text = json_incref(json_object_get(record, "text"));
	size_t start = out->length;

	append_head(out, record);
	ARRAY_FOR_EACH(member, set_apart)
		json_object_del(record, *member);
	if (json_object_size(record))
		pad(out, start + EVENT_END);
	append_leads(out, record, json_string_value(event));
	append_others(out, record);
	buf_printf(out, "\n");
	append_quotation(out, json_string_value(text), json_string_length(text));
}
