/* The HTTP parser, which must come to the same verdict however a stream is cut up. */
#include "base/formats/http.h"
#include "tests/fuzz/fuzz.h"

/* Appends all that was learnt of a stream's messages. The buffer moves, and is never too large. */
static void parse(struct input stream, struct http_message blank, size_t piece, struct buf *learnt)
{
	struct http_message message = blank;
	AUTO_BUF struct buf held = { 0 };
	int result = 0;

	while (result > 0 || (result == 0 && stream.left)) {
		struct input more = take_bytes(&stream, result ? 0 : piece);

		buf_append(&held, more.data, more.left);

		AUTO_FREE char *exact = input_copy((struct input){ held.data, held.length });

		result = http_parse(&message, exact, &held.length, &err);
		memcpy(held.data, exact, held.length);
		if (result <= 0)
			continue;
		ck_assert(message.body_length <= blank.body_max && message.length <= held.length);
		if (!message.is_response)
			buf_printf(learnt, "%s %s ", message.method, message.path);
		buf_printf(learnt, "%u %d %s ", message.status, message.keep_alive,
			   http_header(&message, "Host") ?: "");
		buf_append(learnt, message.body, message.body_length);
		buf_consume(&held, message.length);
		message = blank;
	}
	buf_printf(learnt, "%d", succeeds(result));
}

void fuzz_one(struct input in)
{
	struct http_message blank = { .is_response = take_u8(&in) & 1 };
	size_t piece = 1 + take_u8(&in);
	AUTO_BUF struct buf whole = { 0 };
	AUTO_BUF struct buf pieces = { 0 };

	blank.body_max = take_u16(&in);
	parse(in, blank, SIZE_MAX, &whole);
	parse(in, blank, piece, &pieces);
	ck_assert_msg(whole.length == pieces.length &&
			      !memcmp(whole.data, pieces.data, whole.length),
		      "whole: %s\nin pieces: %s", whole.data, pieces.data);
}
