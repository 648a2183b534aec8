#include "guest/trace/exec_events.h"

#include <linux/audit.h>

#include "base/text.h"

void exec_event_free(struct exec_event *event)
{
	buf_free(&event->program);
	buf_free(&event->directory);
	buf_free(&event->arguments);
	*event = (struct exec_event){ 0 };
}

static int digit_value(char digit)
{
	return digit >= 'A' ? digit - 'A' + 10 : digit - '0';
}

/* The kernel quotes a text that has no space, quote or odd byte, and gives any other in hex. */
static void append_value(struct buf *text, char *value)
{
	size_t length = strlen(value);

	if (*value == '"' && length >= 2) {
		buf_append(text, value + 1, length - 2);
	} else if (*value != '(') {
		for (size_t i = 0; i < length / 2; i++)
			value[i] = (char)(digit_value(value[2 * i]) * 16 +
					  digit_value(value[2 * i + 1]));
		buf_append(text, value, length / 2);
	}
}

/* A long argument comes as aN_len, and then in pieces: aN[0], aN[1]... */
static void take_argument(struct exec_event *event, const char *name, char *value)
{
	const char *suffix = name + 1 + strspn(name + 1, "0123456789");

	if (text_equal(name, "argc")) {
		event->arguments_missing = strtol(value, NULL, 10);
		return;
	}
	if (*suffix != '[') {
		buf_append(&event->arguments, "", 1);
		event->arguments_missing--;
	}
	if (*suffix == '_') {
		event->characters_missing += strtol(value, NULL, 10);
		return;
	}
	if (*suffix == '[')
		event->characters_missing -= (int64_t)strlen(value) - (*value == '"' ? 2 : 0);
	append_value(&event->arguments, value);
}

static void take_field(struct exec_event *event, const char *name, char *value)
{
	if (text_equal(name, "pid"))
		event->pid = (uint32_t)strtoul(value, NULL, 10);
	else if (text_equal(name, "ppid"))
		event->parent = (uint32_t)strtoul(value, NULL, 10);
	else if (text_equal(name, "euid"))
		event->uid = (uint32_t)strtoul(value, NULL, 10);
	else if (text_equal(name, "exe"))
		append_value(&event->program, value);
	else if (text_equal(name, "cwd"))
		append_value(&event->directory, value);
}

/* An event that never became whole gives way, in time, to a new one. */
static struct exec_event *find(struct exec_events *events, uint64_t serial, bool is_new)
{
	struct exec_event *oldest = events->slots;

	ARRAY_FOR_EACH(event, events->slots) {
		if (event->serial == serial)
			return event;
		if (event->serial < oldest->serial)
			oldest = event;
	}
	if (!is_new)
		return NULL;
	exec_event_free(oldest);
	oldest->serial = serial;
	return oldest;
}

/* A record is "audit(TIME:SERIAL): NAME=VALUE NAME=VALUE...". */
struct exec_event *exec_events_add(struct exec_events *events, unsigned int type, char *record)
{
	char *colon = strchr(record, ':'), *rest;
	uint64_t serial = colon ? strtoull(colon + 1, &rest, 10) : 0;
	struct exec_event *event = serial ? find(events, serial, type == AUDIT_SYSCALL) : NULL;

	if (!event)
		return NULL;
	for (char *value; (value = strsep(&rest, " "));) {
		const char *name = strsep(&value, "=");

		if (value)
			(type == AUDIT_EXECVE ? take_argument : take_field)(event, name, value);
	}
	if (type != AUDIT_CWD)
		return NULL;
	if (event->arguments.length && !event->arguments_missing && !event->characters_missing &&
	    !event->arguments.failed)
		return event;
	exec_event_free(event);
	return NULL;
}
