#include "sandbox/audit/text.h"

#include <ctype.h>
#include <string.h>

#include "base/utf8.h"

#define RAW_BYTE_BASE 0xef00
#define DELETE 0x7f

static bool stands_for_byte(uint32_t code)
{
	return code >= RAW_BYTE_BASE + 0x80 && code <= RAW_BYTE_BASE + 0xff;
}

/* Of those at the start that can stay as they are. */
static size_t measure_characters(const uint8_t *bytes, size_t length)
{
	size_t done = 0, size;
	uint32_t code;

	while (done < length && (size = utf8_decode(bytes + done, length - done, &code)) &&
	       !stands_for_byte(code))
		done += size;
	return done;
}

static void append_stand_in(struct buf *text, uint8_t byte)
{
	const uint8_t encoded[] = { 0xee, 0xbc | byte >> 6, 0x80 | (byte & 0x3f) };

	buf_append(text, encoded, sizeof(encoded));
}

json_t *audit_bytes(const void *bytes, size_t length)
{
	AUTO_BUF struct buf text = { 0 };

	for (size_t done = 0; done < length; done++) {
		const uint8_t *run = (const uint8_t *)bytes + done;
		size_t size = measure_characters(run, length - done);

		buf_append(&text, run, size);
		done += size;
		if (done < length)
			append_stand_in(&text, run[size]);
	}
	return text.failed ? NULL : json_stringn_nocheck((char *)text.data ?: "", text.length);
}

json_t *audit_text(const char *text)
{
	return text ? audit_bytes(text, strlen(text)) : NULL;
}

static bool is_plain_in_json(char byte)
{
	return byte >= ' ' && byte < DELETE && byte != '"' && byte != '\\';
}

static void append_json_escape(struct buf *out, uint32_t code)
{
	static const char named[] = "\"\\\n\r\t", names[] = "\"\\nrt";
	const char *name = code && code < DELETE ? strchr(named, (int)code) : NULL;

	if (name)
		buf_append(out, (char[]){ '\\', names[name - named] }, 2);
	else if (code <= UINT16_MAX)
		buf_printf(out, "\\u%04X", code);
	else
		buf_printf(out, "\\u%04X\\u%04X", 0xd800 + ((code - 0x10000) >> 10),
			   0xdc00 + (code & 0x3ff));
}

static void append_json_string(struct buf *out, const char *text, size_t length)
{
	uint32_t code;

	buf_append(out, "\"", 1);
	for (size_t done = 0; done < length;) {
		size_t start = done;

		while (done < length && is_plain_in_json(text[done]))
			done++;
		buf_append(out, text + start, done - start);
		if (done == length)
			break;
		done += utf8_decode((const uint8_t *)text + done, length - done, &code) ?: 1;
		append_json_escape(out, code);
	}
	buf_append(out, "\"", 1);
}

void audit_append_members(struct buf *out, const json_t *object)
{
	bool is_first = true;
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)object, name, value) {
		buf_append(out, ",", !is_first);
		append_json_string(out, name, strlen(name));
		buf_append(out, ":", 1);
		audit_append_json(out, value);
		is_first = false;
	}
}

/* Jansson's own writer leaves DEL as it is, and is too slow for a record of each process. */
void audit_append_json(struct buf *out, const json_t *value)
{
	if (json_is_string(value)) {
		append_json_string(out, json_string_value(value), json_string_length(value));
	} else if (json_is_integer(value)) {
		buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	} else if (json_is_object(value)) {
		buf_append(out, "{", 1);
		audit_append_members(out, value);
		buf_append(out, "}", 1);
	} else if (json_is_array(value)) {
		buf_append(out, "[", 1);
		for (size_t i = 0; i < json_array_size(value); i++) {
			buf_append(out, ",", i > 0);
			audit_append_json(out, json_array_get(value, i));
		}
		buf_append(out, "]", 1);
	} else {
		char word[32];
		size_t length = json_dumpb(value, word, sizeof(word), JSON_ENCODE_ANY);

		buf_append(out, word, MIN(length, sizeof(word)));
		out->failed |= !length;
	}
}

static void append_character(struct buf *out, uint32_t code)
{
	static const char named[] = "\n\r\t\\", names[] = "nrt\\";
	const char *name = code && code < DELETE ? strchr(named, (int)code) : NULL;

	if (name)
		buf_printf(out, "\\%c", names[name - named]);
	else if (code >= ' ' && code < DELETE)
		buf_append_le(out, code, 1);
	else if (code <= DELETE || stands_for_byte(code))
		buf_printf(out, "\\x%02x", code & 0xff);
	else if (code <= UINT16_MAX)
		buf_printf(out, "\\u%04x", code);
	else
		buf_printf(out, "\\U%08x", code);
}

static void append_text(struct buf *out, const char *text, size_t length, bool is_quoted)
{
	uint32_t code;

	for (size_t done = 0; done < length;) {
		done += utf8_decode((const uint8_t *)text + done, length - done, &code) ?: 1;
		if (is_quoted && code == '"')
			buf_printf(out, "\\");
		append_character(out, code);
	}
}

void audit_append_escaped(struct buf *out, const char *text, size_t length)
{
	append_text(out, text, length, false);
}

void audit_append_word(struct buf *out, const json_t *string)
{
	const char *text = json_string_value(string);
	size_t length = json_string_length(string);
	bool is_quoted = !length;

	for (size_t i = 0; i < length && !is_quoted; i++)
		is_quoted = !isgraph((unsigned char)text[i]) || strchr("\"\\[]", text[i]);
	buf_append(out, "\"", is_quoted);
	append_text(out, text, length, is_quoted);
	buf_append(out, "\"", is_quoted);
}
