#include "api/json.h"

#include <string.h>

#include "base/buf.h"

#define KEY_QUOTED_MAX 64

/* How far a text nests, and its last key. Whether it is JSON at all is for Jansson to say. */
struct outline {
	size_t depth_max;
	const char *key;
	size_t key_length;
};

static const char *string_end(const char *at, const char *end)
{
	while (at < end && *at != '"')
		at += *at == '\\' && at + 1 < end ? 2 : 1;
	return at;
}

static bool colon_follows(const char *at, const char *end)
{
	while (at < end && *at && strchr(" \t\r\n", *at))
		at++;
	return at < end && *at == ':';
}

/* Of what starts within the first `limit` bytes. */
static struct outline outline_text(const char *text, size_t length, size_t limit)
{
	const char *end = text + length;
	struct outline outline = { 0 };
	size_t depth = 0;

	for (const char *at = text; at < text + MIN(limit, length); at++) {
		if (*at == '{' || *at == '[') {
			depth++;
			outline.depth_max = MAX(outline.depth_max, depth);
		} else if ((*at == '}' || *at == ']') && depth) {
			depth--;
		} else if (*at == '"') {
			const char *start = at + 1;

			at = string_end(start, end);
			if (at == end)
				break;
			if (colon_follows(at + 1, end)) {
				outline.key = start;
				outline.key_length = (size_t)(at - start);
			}
		}
	}
	return outline;
}

static const char *describe_fault(const json_error_t *fault)
{
	switch (json_error_code(fault)) {
	case json_error_numeric_overflow:
		return "the number is too big: integers end at 2^63 - 1";
	case json_error_duplicate_key:
		return "duplicate field";
	case json_error_null_character:
	case json_error_null_byte_in_key:
		return "a string holds a NUL character";
	default:
		return fault->text;
	}
}

static void explain_fault(const json_error_t *fault, const char *text, size_t length,
			  struct error *err)
{
	struct outline before = outline_text(text, length, (size_t)fault->position);

	error_set(err, "%s", describe_fault(fault));
	if (before.key)
		error_prefix(err, "invalid JSON at line %d, column %d, near the field '%.*s'",
			     fault->line, fault->column,
			     (int)MIN(before.key_length, KEY_QUOTED_MAX), before.key);
	else
		error_prefix(err, "invalid JSON at line %d, column %d", fault->line, fault->column);
}

json_t *json_parse(const char *text, size_t length, struct error *err)
{
	json_error_t fault;

	/* Jansson's own bound is 2,048 levels of recursion, whose stack would stay resident. */
	if (outline_text(text, length, length).depth_max > JSON_DEPTH_MAX) {
		error_set(err, "invalid JSON: nesting depth is over %d", JSON_DEPTH_MAX);
		return NULL;
	}

	json_t *json = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);

	if (!json)
		explain_fault(&fault, text, length, err);
	return json;
}

/* The length of the UTF-8 sequence that the text starts with, or 0 if it does not start with one.
 */
static size_t sequence_length(const uint8_t *text)
{
	static const uint32_t shortest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };

	if (text[0] < 0x80)
		return 1;
	if (text[0] < 0xc0 || text[0] >= 0xf8)
		return 0;

	size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
	uint32_t code = text[0] & (0x7fU >> length);

	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}

	bool is_surrogate = code >= 0xd800 && code <= 0xdfff;

	return code >= shortest[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

json_t *json_from_text(const char *text)
{
	AUTO_BUF struct buf clean = { 0 };

	while (*text) {
		size_t length = sequence_length((const uint8_t *)text);

		if (length)
			buf_append(&clean, text, length);
		else
			buf_printf(&clean, "\uFFFD");
		text += length ?: 1;
	}
	buf_append(&clean, "", 1);
	return clean.failed ? NULL : json_string((char *)clean.data);
}
