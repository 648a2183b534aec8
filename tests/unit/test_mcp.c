#include "base/utf8.h"
#include "sandbox/mcp/capture.h"
#include "sandbox/mcp/encoding.h"
#include "sandbox/mcp/rpc.h"
#include "tests/unit/unit.h"

/* Jansson's own check is the oracle. These bytes are at the edges of each range of UTF-8. */
TEST(test_only_what_is_not_utf8_is_replaced)
{
	static const uint8_t edges[] = { 0,    0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf,
					 0xc1, 0xc2, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5 };
	unsigned int wrong = 0;

	for (unsigned int choice = 0; choice <= UINT16_MAX; choice++) {
		const char bytes[] = { edges[choice & 15], edges[choice >> 4 & 15],
				       edges[choice >> 8 & 15], edges[choice >> 12] };
		AUTO_BUF struct buf text = { 0 };
		size_t replaced = utf8_append(&text, bytes, sizeof(bytes));
		json_auto_t *given = json_stringn(bytes, sizeof(bytes));
		json_auto_t *made = encoding_string(&text);

		wrong += !made || (given ? !json_equal(given, made) : !replaced);
	}
	ck_assert_uint_eq(wrong, 0);
}

static const char *const base64_pairs[][2] = {
	{ "", "" },
	{ "f", "Zg==" },
	{ "fo", "Zm8=" },
	{ "foo", "Zm9v" },
	{ "\xfb\xff\xbf!", "+/+/IQ==" },
};

TEST_EACH(test_base64_goes_both_ways, ARRAY_SIZE(base64_pairs))
{
	const char *plain = base64_pairs[_i][0], *encoded = base64_pairs[_i][1];
	AUTO_BUF struct buf there = { 0 }, back = { 0 };

	base64_append(&there, (const uint8_t *)plain, strlen(plain));
	ck_assert(base64_decode(&back, encoded, strlen(encoded)));
	buf_append(&there, "", 1);
	buf_append(&back, "", 1);
	ck_assert_str_eq((char *)there.data, encoded);
	ck_assert_str_eq((char *)back.data, plain);
}

static const char *const not_base64[] = { "Z", "Zg", "Zg=", "Z===", "Zm9v=", "Zg==Zg==", "Zm 9v" };

TEST_EACH(test_what_is_not_base64_is_refused, ARRAY_SIZE(not_base64))
{
	AUTO_BUF struct buf bytes = { 0 };

	ck_assert(!base64_decode(&bytes, not_base64[_i], strlen(not_base64[_i])));
}

static const char *const captures[][2] = {
	{ "", "" },
	{ "123€78", "123€78" },
	{ "123456789", "1234\n[hutch: 1 bytes cut]\n6789" },
	{ "abcdefghijklmnopqrstuvwxyz", "abcd\n[hutch: 18 bytes cut]\nwxyz" },
	{ "€€€€€€", "€\n[hutch: 12 bytes cut]\n€" },
};

TEST_EACH(test_capture_is_the_same_however_the_stream_is_split, ARRAY_SIZE(captures))
{
	const char *stream = captures[_i][0];
	size_t length = strlen(stream);

	for (size_t step = 1; step <= length + 1; step++) {
		struct capture capture = { 4, 4 };

		for (size_t at = 0; at < length; at += step) {
			capture_add(&capture, stream + at, MIN(step, length - at));
			ck_assert_uint_le(capture.kept.length, 12);
		}

		json_auto_t *text = capture_text(&capture);

		ck_assert_str_eq(json_string_value(text), captures[_i][1]);
		buf_free(&capture.kept);
	}
}

TEST(test_message_may_come_a_byte_at_a_time)
{
	static const char line[] =
		"{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"m\",\"params\":{}}\n";
	struct rpc_reader reader = { 0 };
	struct rpc_message message;

	for (const char *at = line; *at; at++) {
		ck_assert_uint_eq(rpc_read(&reader, at, 1, &message), 1);
		ck_assert(!message.refusal && !message.method == (*at != '\n'));
	}
	ck_assert_str_eq(message.method, "m");
	ck_assert_int_eq(json_integer_value(message.caller.id), 7);
	rpc_message_free(&message);
}
