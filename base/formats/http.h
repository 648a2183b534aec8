/*
 * HTTP/1.0 and 1.1 messages, parsed from hostile bytes with no I/O and no allocation.
 *
 * The caller collects bytes in one buffer and calls http_parse() whenever it has added some. The
 * parser rewrites the buffer as it goes, dropping line ends and chunk framing, so a message never
 * needs more room than HTTP_HEAD_MAX + body_max + HTTP_LINE_MAX. The buffer may move between calls.
 * One that is smaller is fine too: if it is full and the message is not whole, that is too big.
 */
#pragma once

#include "base/error.h"

#define HTTP_LINE_MAX 1024 /* with its CRLF */
#define HTTP_HEAD_MAX 8192

enum http_stage {
	HTTP_START_LINE,
	HTTP_HEADERS,
	HTTP_BODY,
	HTTP_CHUNK_SIZE,
	HTTP_CHUNK_DATA,
	HTTP_CHUNK_END,
	HTTP_TRAILERS,
	HTTP_DONE,
};

/* For each message, set the first two fields and zero the others. */
struct http_message {
	bool is_response;
	size_t body_max;

	/* Known once the stage is past HTTP_HEADERS. */
	bool keep_alive;
	bool expects_continue;
	unsigned int status; /* of a response */

	/* Known once the message is whole. These point into the buffer. */
	const char *method; /* of a request, like the path */
	const char *path;   /* as sent, less any `http://host` */
	const char *body;   /* with no NUL after it */
	size_t body_length;
	size_t length; /* what follows this many bytes of the buffer is the next message */

	/* The parser's own. */
	enum http_stage stage;
	bool has_length;
	bool chunked;
	bool closes;
	size_t headers_offset;
	size_t head_length;
	size_t trailers_length;
	size_t data_left;
};

/*
 * Returns 1 once the message is whole, 0 while more is needed, or -1, after which nothing more in
 * the stream can be trusted. `*length` is how much the buffer holds, and may come back smaller.
 * A response must state its length, unless its status is one that has no body.
 */
MUST_CHECK int http_parse(struct http_message *message, char *buffer, size_t *length,
			  struct error *err);

/* The value of a whole message's first header of that name, in any letter case, or NULL. */
const char *http_header(const struct http_message *message, const char *name);
