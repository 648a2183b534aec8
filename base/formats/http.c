/*
 * The buffer holds what has been kept of the message, then a gap, then what is yet to be parsed.
 * The head is kept as a run of strings: the method and the path, then each header's name and value.
 * Nothing kept is longer than what it came from, and the gap is closed before each return.
 */
#include "base/formats/http.h"

#include <stdlib.h>

#include "base/text.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define TOKEN_CHARACTERS \
	DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&'*+-.^_`|~"

struct scanner {
	struct http_message *message;
	char *buffer;
	char *next;
	char *end;
};

static bool is_token(const char *text)
{
	return *text && !text[strspn(text, TOKEN_CHARACTERS)];
}

static bool same_word(const char *a, const char *b)
{
	return strcasecmp(a, b) == 0;
}

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, BLANKS);
}

static void keep(struct scanner *scanner, const char *bytes, size_t length)
{
	memmove(scanner->buffer + scanner->message->length, bytes, length);
	scanner->message->length += length;
}

static void keep_string(struct scanner *scanner, const char *text)
{
	keep(scanner, text, strlen(text) + 1);
}

static int parse_version(struct http_message *message, const char *version, struct error *err)
{
	message->keep_alive = text_equal(version, "HTTP/1.1");
	if (!message->keep_alive && !text_equal(version, "HTTP/1.0"))
		return error_set(err, "the version is '%s', not HTTP/1.1 or HTTP/1.0", version);
	return 0;
}

static int parse_request_line(struct scanner *scanner, char *line, struct error *err)
{
	const char *method = strsep(&line, " ");
	const char *path = strsep(&line, " ");

	if (!line || !is_token(method) || !*path)
		return error_set(err, "the request line is not METHOD PATH VERSION");
	if (parse_version(scanner->message, line, err) < 0)
		return -1;

	const char *host = text_after(path, "http://");

	keep_string(scanner, method);
	keep_string(scanner, host ? strchr(host, '/') ?: "/" : path);
	return 0;
}

static int parse_status_line(struct http_message *message, char *line, struct error *err)
{
	const char *version = strsep(&line, " ");
	const char *code = strsep(&line, " ");
	uint64_t status;

	if (!code || strlen(code) != 3 || !text_to_u64(code, 599, &status) || status < 100)
		return error_set(err, "the status line is not VERSION CODE REASON");
	message->status = (unsigned int)status;
	return parse_version(message, version, err);
}

static int parse_start_line(struct scanner *scanner, char *line, struct error *err)
{
	struct http_message *message = scanner->message;

	/* Some clients send a spare line end after a body. */
	if (!*line)
		return 0;
	if ((message->is_response ? parse_status_line(message, line, err) :
				    parse_request_line(scanner, line, err)) < 0)
		return -1;
	message->headers_offset = message->length;
	message->stage = HTTP_HEADERS;
	return 0;
}

static int note_length(struct http_message *message, const char *value, struct error *err)
{
	uint64_t length;

	if (!*value || value[strspn(value, DIGITS)])
		return error_set(err, "Content-Length '%s' is not a number", value);
	if (!text_to_u64(value, message->body_max, &length))
		return error_set(err, "Content-Length %s is over the limit of %zu bytes", value,
				 message->body_max);
	if (message->has_length && message->data_left != length)
		return error_set(err, "two Content-Length headers disagree");
	message->has_length = true;
	message->data_left = length;
	return 0;
}

static int note_encoding(struct http_message *message, const char *value, struct error *err)
{
	if (same_word(value, "identity"))
		return 0;
	if (!same_word(value, "chunked") || message->chunked)
		return error_set(err, "the only Transfer-Encoding understood is 'chunked', once");
	message->chunked = true;
	return 0;
}

static void note_connection(struct http_message *message, const char *value)
{
	char options[HTTP_LINE_MAX];

	text_copy(options, sizeof(options), value);
	for (char *rest = options; rest;) {
		const char *option = trim(strsep(&rest, ","));

		message->closes |= same_word(option, "close");
		message->keep_alive |= same_word(option, "keep-alive");
	}
}

static int note_header(struct http_message *message, const char *name, const char *value,
		       struct error *err)
{
	if (same_word(name, "Content-Length"))
		return note_length(message, value, err);
	if (same_word(name, "Transfer-Encoding"))
		return note_encoding(message, value, err);
	if (same_word(name, "Connection"))
		note_connection(message, value);
	if (same_word(name, "Expect") && same_word(value, "100-continue"))
		message->expects_continue = true;
	return 0;
}

static int end_head(struct http_message *message, struct error *err)
{
	bool bodiless = message->is_response &&
			(message->status < 200 || message->status == 204 || message->status == 304);

	if (message->chunked && message->has_length)
		return error_set(err, "Content-Length and Transfer-Encoding are both given");
	if (message->is_response && !bodiless && !message->chunked && !message->has_length)
		return error_set(err, "the response has no Content-Length");

	message->head_length = message->length;
	message->keep_alive &= !message->closes;
	if (bodiless || (!message->chunked && !message->data_left))
		message->stage = HTTP_DONE;
	else
		message->stage = message->chunked ? HTTP_CHUNK_SIZE : HTTP_BODY;
	return 0;
}

static int parse_header(struct scanner *scanner, char *line, struct error *err)
{
	struct http_message *message = scanner->message;

	if (!*line)
		return end_head(message, err);
	if (message->length + strlen(line) >= HTTP_HEAD_MAX)
		return error_set(err, "the headers are longer than %d bytes", HTTP_HEAD_MAX);

	const char *name = strsep(&line, ":");

	if (!line || !is_token(name))
		return error_set(err, "the header '%s' is not NAME: VALUE", name);

	const char *value = trim(line);

	if (note_header(message, name, value, err) < 0)
		return -1;
	keep_string(scanner, name);
	keep_string(scanner, value);
	return 0;
}

static int parse_chunk_size(struct scanner *scanner, char *line, struct error *err)
{
	struct http_message *message = scanner->message;
	size_t digits = strspn(line, DIGITS "abcdefABCDEF");
	char after = line[digits + strspn(line + digits, BLANKS)];

	if (!digits || (after && after != ';'))
		return error_set(err, "the chunk size '%s' is not a hexadecimal number", line);

	/* An overflow reads as the largest value. */
	unsigned long size = strtoul(line, NULL, 16);

	if (size > message->body_max - message->body_length)
		return error_set(err, "the body is over the limit of %zu bytes", message->body_max);
	message->data_left = size;
	message->stage = size ? HTTP_CHUNK_DATA : HTTP_TRAILERS;
	return 0;
}

static int parse_chunk_end(struct scanner *scanner, char *line, struct error *err)
{
	if (*line)
		return error_set(err, "a chunk is longer than its stated size");
	scanner->message->stage = HTTP_CHUNK_SIZE;
	return 0;
}

static int parse_trailer(struct scanner *scanner, char *line, struct error *err)
{
	struct http_message *message = scanner->message;

	message->trailers_length += strlen(line);
	if (message->trailers_length > HTTP_HEAD_MAX)
		return error_set(err, "the trailers are longer than %d bytes", HTTP_HEAD_MAX);
	if (!*line)
		message->stage = HTTP_DONE;
	return 0;
}

/* The stages that are not here take data, not lines. */
static int (*const line_parsers[HTTP_DONE])(struct scanner *, char *line, struct error *) = {
	[HTTP_START_LINE] = parse_start_line, [HTTP_HEADERS] = parse_header,
	[HTTP_CHUNK_SIZE] = parse_chunk_size, [HTTP_CHUNK_END] = parse_chunk_end,
	[HTTP_TRAILERS] = parse_trailer,
};

/* This and take_data() return 1 after taking something, and 0 if there is not enough to take. */
static int take_line(struct scanner *scanner, struct error *err)
{
	char *line = scanner->next;

	for (char *at = line; at < scanner->end; at++) {
		unsigned char byte = (unsigned char)*at;
		bool after_cr = at > line && at[-1] == '\r';

		if (after_cr != (byte == '\n'))
			return error_set(err, "a line does not end with CRLF");
		if (after_cr) {
			at[-1] = '\0';
			scanner->next = at + 1;
			return line_parsers[scanner->message->stage](scanner, line, err) ?: 1;
		}
		if ((byte < ' ' && byte != '\t' && byte != '\r') || byte == 0x7f)
			return error_set(err, "a line holds the control character 0x%02x", byte);
		if (at - line == HTTP_LINE_MAX - 1)
			return error_set(err, "a line is longer than %d bytes", HTTP_LINE_MAX);
	}
	return 0;
}

static int take_data(struct scanner *scanner)
{
	struct http_message *message = scanner->message;
	size_t length = MIN(message->data_left, (size_t)(scanner->end - scanner->next));

	keep(scanner, scanner->next, length);
	scanner->next += length;
	message->body_length += length;
	message->data_left -= length;
	if (message->data_left)
		return 0;
	message->stage = message->chunked ? HTTP_CHUNK_END : HTTP_DONE;
	return 1;
}

static const char *next_string(const char *text)
{
	return text + strlen(text) + 1;
}

int http_parse(struct http_message *message, char *buffer, size_t *length, struct error *err)
{
	struct scanner scanner = { message, buffer, buffer + message->length, buffer + *length };
	int result = 1;

	while (result > 0 && message->stage != HTTP_DONE)
		result = line_parsers[message->stage] ? take_line(&scanner, err) :
							take_data(&scanner);

	size_t unparsed = (size_t)(scanner.end - scanner.next);

	memmove(buffer + message->length, scanner.next, unparsed);
	*length = message->length + unparsed;
	if (result <= 0)
		return result;

	message->body = buffer + message->head_length;
	if (!message->is_response) {
		message->method = buffer;
		message->path = next_string(buffer);
	}
	return 1;
}

const char *http_header(const struct http_message *message, const char *name)
{
	const char *at = message->body - message->head_length + message->headers_offset;

	for (; at < message->body; at = next_string(next_string(at)))
		if (same_word(at, name))
			return next_string(at);
	return NULL;
}
