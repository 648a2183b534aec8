#include "base/buf.h"
#include "sandbox/gateway/opening.h"
#include "tests/unit/unit.h"

static struct host name;

/* From a copy of just that size, so that the sanitizer sees any read past it. */
static enum opening inspect(const void *bytes, size_t length)
{
	uint8_t *copy = memcpy(malloc(length + !length), bytes, length);
	enum opening opening = opening_inspect(copy, length, &name);

	free(copy);
	return opening;
}

#define GET "GET / HTTP/1.1\r\n"

static const struct {
	const char *bytes;
	enum opening opening;
	const char *name;
} openings[] = {
	{ GET "Host: a.example\r\n\r\n", OPENING_NAMED, "a.example" },
	{ GET "X: Host: b\r\nhOsT:\tA.Example.:8080 \r\n\r\nHost: c", OPENING_NAMED, "a.example" },
	{ "\r\n\r\nPATCH /x HTTP/1.0\nHost:a.example\n\n", OPENING_NAMED, "a.example" },
	{ GET "Host: [2001:DB8::1]:80\r\n\r\n", OPENING_NAMED, "2001:db8::1" },
	{ "GET http://a.example/x HTTP/1.0\r\n\r\n", OPENING_NAMED, "a.example" },
	{ "CONNECT a.example:443 HTTP/1.1\r\nHost: a.example\r\n\r\n", OPENING_NAMED, "a.example" },
	{ "OPTIONS * HTTP/1.1\r\nHost: a.example\r\n\r\n", OPENING_NAMED, "a.example" },

	{ "GET / HTTP/1.0\r\n\r\n", OPENING_NAMELESS },
	{ "SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n", OPENING_NAMELESS },
	{ "EHLO client.example\r\n", OPENING_NAMELESS },
	{ "GET key\r\n", OPENING_NAMELESS },
	{ "*1\r\n$4\r\nPING\r\n", OPENING_NAMELESS },
	{ "{\"id\": 1}", OPENING_NAMELESS },
	{ "\x16\x01\x01\x01\x01\x07", OPENING_NAMELESS },

	{ "ping", OPENING_UNDECIDED },
	{ "GET / HTTP/1.1\r", OPENING_UNDECIDED },
	{ GET, OPENING_PARTIAL },
	{ GET "Host: a.example\r\n", OPENING_PARTIAL },
	{ "PRI * HTTP/2.0\r\n", OPENING_HIDDEN },

	{ GET "Host: a.example\r\nHost: b.example\r\n", OPENING_MALFORMED },
	{ GET "Host : b.example\r\n", OPENING_MALFORMED },
	{ GET "Host: a.example\r\n .b.example\r\n", OPENING_MALFORMED },
	{ GET "X: y\rHost: b.example\r\n", OPENING_MALFORMED },
	{ GET "Host: a.example b.example\r\n", OPENING_MALFORMED },
	{ GET "Host: a.example:80@b.example\r\n", OPENING_MALFORMED },
	{ GET "Host: [a.example]\r\n", OPENING_MALFORMED },
	{ GET "Host:\r\n", OPENING_MALFORMED },
	{ "GET http://b.example/ HTTP/1.1\r\nHost: a.example\r\n", OPENING_MALFORMED },
	{ "GET http://a.example@b.example/ HTTP/1.1\r\n", OPENING_MALFORMED },
	{ "GET\t/\tHTTP/1.1\r\n", OPENING_MALFORMED },
	{ "GET /  HTTP/1.1\r\n", OPENING_MALFORMED },
	{ "POST / HTTP/1.2\r\n", OPENING_MALFORMED },
	{ "GET http://b.example/\r\n", OPENING_MALFORMED },
	{ "\x15\x03\x01", OPENING_MALFORMED },
	{ "\x16\x09\x09\x01\x01\x01", OPENING_MALFORMED },
};

TEST_EACH(the_verdict_is_the_same_however_the_bytes_arrive, ARRAY_SIZE(openings))
{
	const char *bytes = openings[_i].bytes;
	enum opening opening = OPENING_UNDECIDED;

	for (size_t length = 0; length <= strlen(bytes) && opening <= OPENING_PARTIAL; length++)
		opening = inspect(bytes, length);
	ck_assert_int_eq(opening, openings[_i].opening);
	ck_assert_int_eq(inspect(bytes, strlen(bytes)), opening);
	if (opening == OPENING_NAMED)
		ck_assert_str_eq(name.text, openings[_i].name);
}

TEST(a_head_that_never_ends_is_refused_but_a_long_word_is_another_protocol)
{
	static char bytes[OPENING_MAX];

	memset(bytes, 'x', sizeof(bytes));
	ck_assert_int_eq(inspect(bytes, sizeof(bytes)), OPENING_NAMELESS);
	memcpy(bytes, GET, sizeof(GET) - 1);
	ck_assert_int_eq(inspect(bytes, sizeof(bytes) - 1), OPENING_PARTIAL);
	ck_assert_int_eq(inspect(bytes, sizeof(bytes)), OPENING_MALFORMED);
}

static void put_vector(struct buf *buf, size_t length_size, const void *bytes, size_t length)
{
	while (length_size--)
		buf_append_le(buf, length >> 8 * length_size, 1);
	buf_append(buf, bytes, length);
}

/* In records of at most `fragment` bytes. */
static struct buf client_hello(const char *extensions, size_t length, size_t fragment)
{
	static const uint8_t start[2 + 32 + 1 + 4 + 2] = { 3, 3, [35] = 0, 2, 0x13, 1, 1, 0 };
	AUTO_BUF struct buf body = { 0 };
	AUTO_BUF struct buf message = { 0 };
	struct buf records = { 0 };

	buf_append(&body, start, sizeof(start));
	if (extensions)
		put_vector(&body, 2, extensions, length);
	buf_append_le(&message, 1, 1);
	put_vector(&message, 3, body.data, body.length);
	for (size_t at = 0; at < message.length; at += fragment) {
		buf_append(&records, "\x16\x03\x01", 3);
		put_vector(&records, 2, message.data + at, MIN(fragment, message.length - at));
	}
	return records;
}

#define VERSIONS "\0\x2b\0\3\2\3\4"
#define SERVER_NAME(nine_bytes) "\0\0\0\x0e\0\x0c\0\0\x09" nine_bytes
#define BYTES(text) text, sizeof(text) - 1

static const struct {
	const char *extensions;
	size_t length;
	enum opening opening;
} hellos[] = {
	{ BYTES(VERSIONS SERVER_NAME("A.example") VERSIONS), OPENING_NAMED },
	{ BYTES(VERSIONS), OPENING_HIDDEN },
	{ NULL, 0, OPENING_HIDDEN },
	{ BYTES(SERVER_NAME("a.example") SERVER_NAME("b.example")), OPENING_MALFORMED },
	{ BYTES("\0\0\0\x0a\0\x08\0\0\1a\0\0\1b"), OPENING_MALFORMED },
	{ BYTES(SERVER_NAME("a.ex\0mple")), OPENING_MALFORMED },
	{ BYTES(SERVER_NAME("a.exampl")), OPENING_MALFORMED },
	{ BYTES(SERVER_NAME("a.example") "\0"), OPENING_MALFORMED },
};

TEST_EACH(a_client_hello_is_held_until_it_is_whole_in_records_of_any_size, ARRAY_SIZE(hellos))
{
	for (size_t fragment = 1; fragment < 100; fragment += 7) {
		AUTO_BUF struct buf bytes =
			client_hello(hellos[_i].extensions, hellos[_i].length, fragment);

		for (size_t length = 2; length < bytes.length; length++)
			ck_assert_int_eq(inspect(bytes.data, length), OPENING_PARTIAL);
		ck_assert_int_eq(inspect(bytes.data, bytes.length), hellos[_i].opening);
		if (hellos[_i].opening == OPENING_NAMED)
			ck_assert_str_eq(name.text, "a.example");
	}
}

TEST(another_record_amid_a_client_hello_is_refused)
{
	AUTO_BUF struct buf bytes = client_hello(BYTES(SERVER_NAME("a.example")), 10);

	ck_assert_ptr_nonnull(bytes.data);
	bytes.data[5 + 10] = 21;
	ck_assert_int_eq(inspect(bytes.data, bytes.length), OPENING_MALFORMED);
}
