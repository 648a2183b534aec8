#include "sandbox/audit/reader.h"

#include <ctype.h>
#include <string.h>

#include "base/formats/json_text.h"
#include "sandbox/record.h"

#define READ_SIZE MIB
/* Above the longest command, with every byte of it escaped. */
#define AUDIT_LINE_MAX (64 * MIB)
#define START_LENGTH (sizeof(AUDIT_RECORD_START) - 1)

/* Up to the end of the line, or to a record that follows a torn one on it. */
static size_t measure(const char *line, size_t length)
{
	const char *end = line + length, *start = line;

	while ((start = memmem(start + 1, (size_t)(end - start - 1), AUDIT_RECORD_START,
			       START_LENGTH)))
		if (start + START_LENGTH < end && isdigit((unsigned char)start[START_LENGTH]))
			return (size_t)(start - line);
	return length;
}

static json_t *describe_damage(const struct audit_reader *reader)
{
	return json_pack("{s:i, s:O?, s:s, s:s, s:i, s:s, s:s}", "version", AUDIT_VERSION, "time",
			 reader->last_time, "source", "host", "event", "loss", "count", 1, "what",
			 "records", "reason", "damaged");
}

static int take(struct audit_reader *reader, size_t line_length, json_t **record, struct error *err)
{
	const char *line = (const char *)reader->text.data + reader->taken;
	size_t length = measure(line, line_length);
	json_auto_t *parsed = json_text_parse(line, length, JSON_ALLOW_NUL, NULL);
	uint64_t version = record_number(parsed, "version");

	if (!parsed && errno == ENOMEM)
		return error_set(err, "there is no memory for a record");
	reader->taken += length;
	if (version > AUDIT_VERSION)
		return error_set(err, "a later release of hutch wrote it, so upgrade");
	if (!version || !record_text(parsed, "time") || !record_text(parsed, "source") ||
	    !record_text(parsed, "event")) {
		*record = describe_damage(reader);
		return *record ? 0 : error_set(err, "there is no memory for a record");
	}
	json_decref(reader->last_time);
	reader->last_time = json_incref(json_object_get(parsed, "time"));
	*record = take_pointer(&parsed);
	return 0;
}

static ssize_t refill(struct audit_reader *reader)
{
	buf_consume(&reader->text, reader->taken);
	reader->taken = 0;

	void *room = buf_reserve(&reader->text, READ_SIZE);
	ssize_t count = room ? read(reader->fd, room, READ_SIZE) : -1;

	reader->text.length += (size_t)MAX(count, 0);
	return count;
}

int audit_read(struct audit_reader *reader, bool is_final, json_t **record, struct error *err)
{
	*record = NULL;
	for (;;) {
		size_t left = reader->text.length - reader->taken;
		const uint8_t *line = left ? reader->text.data + reader->taken : NULL;
		const uint8_t *newline = left ? memchr(line, '\n', left) : NULL;

		if (newline)
			return take(reader, (size_t)(newline + 1 - line), record, err);
		if (left >= AUDIT_LINE_MAX)
			return take(reader, left, record, err);

		ssize_t count = refill(reader);

		if (count < 0)
			return error_errno(err, "reading failed");
		if (!count)
			return is_final && left ? take(reader, left, record, err) : 0;
	}
}

void audit_reader_free(struct audit_reader *reader)
{
	buf_free(&reader->text);
	json_decref(take_pointer(&reader->last_time));
}
