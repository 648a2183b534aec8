#include "api/json.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/formats/json_text.h"
#include "base/text.h"

#define KEY_QUOTED_MAX 64
#define BLANKS " \t\r\n"
#define NEAR " near '" /* in Jansson's messages, before the token at fault */
#define BYTE_ORDER_MARK "\uFEFF"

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

static bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

static bool colon_follows(const char *at, const char *end)
{
	while (at < end && is_one_of(*at, BLANKS))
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

/* The line of the comma that comes just before the fault's last character, or 0. */
static int line_of_comma(const json_error_t *fault, const char *text)
{
	const char *at = text + fault->position - 1;
	int line = fault->line;

	while (at > text && is_one_of(*--at, BLANKS))
		line -= *at == '\n';
	return *at == ',' ? line : 0;
}

/* Jansson says what it expected. For what people write by habit, this says what they wrote. */
static void name_cause(const json_error_t *fault, const char *text, struct error *err)
{
	const char *token = text_after(strstr(fault->text, NEAR) ?: NEAR, NEAR);

	if (is_one_of(*token, "/#"))
		error_set(err, "JSON has no comments");
	else if (is_one_of(*token, "}]") && line_of_comma(fault, text))
		error_set(err, "a trailing comma, on line %d, is not allowed",
			  line_of_comma(fault, text));
	else if (text_after(fault->text, "invalid escape"))
		error_set(err, "invalid escape: a backslash in a string is written twice");
	else if (json_error_code(fault) == json_error_invalid_utf8)
		error_set(err, "the text is not in UTF-8: %s", fault->text);
	else
		error_set(err, "%s", describe_fault(fault));
}

static void explain_fault(const json_error_t *fault, const char *text, size_t length,
			  struct error *err)
{
	struct outline before = outline_text(text, length, (size_t)fault->position);

	name_cause(fault, text, err);
	if (before.key)
		error_prefix(err, "invalid JSON at line %d, column %d, near the field '%.*s'",
			     fault->line, fault->column,
			     (int)MIN(before.key_length, KEY_QUOTED_MAX), before.key);
	else
		error_prefix(err, "invalid JSON at line %d, column %d", fault->line, fault->column);
}

static json_t *parse(const char *text, size_t length, size_t flags, struct error *err)
{
	json_error_t fault;

	/* Jansson's own bound is 2,048 levels of recursion, whose stack would stay resident. */
	if (outline_text(text, length, length).depth_max > JSON_DEPTH_MAX) {
		error_set(err, "invalid JSON: nesting depth is over %d", JSON_DEPTH_MAX);
		return NULL;
	}

	json_t *json = json_text_parse(text, length, flags | JSON_DECODE_ANY, &fault);

	if (!json && errno == ENOMEM)
		error_errno(err, "cannot parse the JSON");
	else if (!json)
		explain_fault(&fault, text, length, err);
	return json;
}

json_t *json_parse(const char *text, size_t length, struct error *err)
{
	return parse(text, length, JSON_REJECT_DUPLICATES, err);
}

json_t *json_parse_data(const char *text, size_t length, struct error *err)
{
	return parse(text, length, JSON_ALLOW_NUL, err);
}

/* JSON starts with ASCII, so without a mark one of the first two bytes is zero. */
static bool is_utf16(const char *text, size_t length)
{
	return text_after(text, "\xff\xfe") || text_after(text, "\xfe\xff") ||
	       (length >= 2 && !text[0] != !text[1]);
}

static json_t *parse_saved(const char *text, size_t length, struct error *err)
{
	const char *start = text_after(text, BYTE_ORDER_MARK) ?: text;

	if (is_utf16(text, length)) {
		error_set(err, "it is in UTF-16, and must be in UTF-8");
		return NULL;
	}
	return json_parse(start, length - (size_t)(start - text), err);
}

json_t *json_read_file(const char *kind, const char *path, size_t size_max, struct error *err)
{
	AUTO_BUF struct buf file = { 0 };

	if (file_read(AT_FDCWD, path, size_max, &file) < 0) {
		if (errno == EFBIG)
			error_set(err, "the %s %s is larger than the limit of %zu bytes", kind,
				  path, size_max);
		else
			error_errno(err, "cannot read the %s %s", kind, path);
		return NULL;
	}

	json_t *json = parse_saved((char *)file.data, file.length, err);

	if (!json)
		error_prefix(err, "%s %s", kind, path);
	return json;
}
