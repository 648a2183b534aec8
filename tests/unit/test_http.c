#include <stdlib.h>

#include "base/buf.h"
#include "base/formats/http.h"
#include "base/text.h"
#include "tests/unit/unit.h"

#define BODY_MAX 64
#define CHUNKED "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"

static struct http_message message;
static char *buffer;
static size_t length;

/* Each piece moves the buffer and leaves no slack, so that ASan sees any stale or stray access. */
static int feed(bool is_response, const char *text, size_t left, size_t piece)
{
	int result = 0;

	message = (struct http_message){ .is_response = is_response, .body_max = BODY_MAX };
	for (length = 0; left && result == 0; text += piece, left -= piece) {
		piece = MIN(piece, left);
		buffer = realloc(buffer, length + piece);
		memcpy(buffer + length, text, piece);
		length += piece;
		result = http_parse(&message, buffer, &length, &err);
		ck_assert(result || length <= HTTP_HEAD_MAX + BODY_MAX + HTTP_LINE_MAX);
	}
	return result;
}

static int request(const char *text)
{
	return feed(false, text, strlen(text), SIZE_MAX);
}

static int response(const char *text)
{
	return feed(true, text, strlen(text), SIZE_MAX);
}

static void assert_body(const char *body)
{
	ck_assert_uint_eq(message.body_length, strlen(body));
	ck_assert_mem_eq(message.body, body, strlen(body));
}

static const struct {
	const char *text, *method, *path, *body;
} requests[] = {
	{ "GET / HTTP/1.1\r\n\r\n", "GET", "/", "" },
	{ "\r\nGET /a?b=%20 HTTP/1.0\r\nHost: x\r\n\r\n", "GET", "/a?b=%20", "" },
	{ "GET http://localhost/vm/config HTTP/1.1\r\n\r\n", "GET", "/vm/config", "" },
	{ "GET http://localhost HTTP/1.1\r\n\r\n", "GET", "/", "" },
	{ "PUT /a HTTP/1.1\r\ncontent-LENGTH:\t4 \r\n\r\n\r\n{}", "PUT", "/a", "\r\n{}" },
	{ "PUT /a HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 1\r\n\r\nx", "PUT", "/a", "x" },
	{ "PATCH /a HTTP/1.1\r\nContent-Length: 0\r\n\r\n", "PATCH", "/a", "" },
	{ CHUNKED "0\r\n\r\n", "PUT", "/", "" },
	{ CHUNKED "2\r\nab\r\n00A ;x=y\r\n0123456789\r\n0\r\nT: v\r\n\r\n", "PUT", "/",
	  "ab0123456789" },
};

TEST_EACH(test_http_request_reads_the_same_however_it_is_cut, ARRAY_SIZE(requests))
{
	const char *text = requests[_i].text;

	for (size_t piece = 1; piece <= strlen(text); piece++) {
		ck_assert_int_eq(feed(false, text, strlen(text) - 1, piece), 0);
		ck_assert_int_eq(feed(false, text, strlen(text), piece), 1);
		ck_assert_str_eq(message.method, requests[_i].method);
		ck_assert_str_eq(message.path, requests[_i].path);
		assert_body(requests[_i].body);
		ck_assert_uint_eq(message.length, length);
	}
}

static const struct {
	const char *text, *cause;
} broken[] = {
	{ "GET\r\n", "request line" },
	{ "GET /\r\n", "request line" },
	{ "GET  / HTTP/1.1\r\n", "request line" },
	{ "G(T / HTTP/1.1\r\n", "request line" },
	{ "GET / HTTP/2.0\r\n", "HTTP/2.0" },
	{ "GET / HTTP/1.1 \r\n", "version" },
	{ "GET / HTTP/1.1\n", "CRLF" },
	{ "GET / HTTP/1.1\rX", "CRLF" },
	{ "\x16\x03\x01", "control character 0x16" },
	{ "GET / HTTP/1.1\r\nHost\r\n", "'Host' is not NAME: VALUE" },
	{ "GET / HTTP/1.1\r\nHost : x\r\n", "NAME: VALUE" },
	{ "GET / HTTP/1.1\r\nA: b\r\n folded: c\r\n", "NAME: VALUE" },
	{ "GET / HTTP/1.1\r\n: x\r\n", "NAME: VALUE" },
	{ "PUT / HTTP/1.1\r\nContent-Length:\r\n", "not a number" },
	{ "PUT / HTTP/1.1\r\nContent-Length: -1\r\n", "not a number" },
	{ "PUT / HTTP/1.1\r\nContent-Length: 1, 1\r\n", "not a number" },
	{ "PUT / HTTP/1.1\r\nContent-Length: 65\r\n", "limit of 64" },
	{ "PUT / HTTP/1.1\r\nContent-Length: 18446744073709551617\r\n", "limit of 64" },
	{ "PUT / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n", "disagree" },
	{ "PUT / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "both" },
	{ "PUT / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n", "Transfer-Encoding" },
	{ CHUNKED "\r\n", "hexadecimal" },
	{ CHUNKED "0x1\r\n", "hexadecimal" },
	{ CHUNKED "-1\r\n", "hexadecimal" },
	{ CHUNKED "41\r\n", "limit of 64" },
	{ CHUNKED "1\r\na\r\n40\r\n", "limit of 64" },
	{ CHUNKED "1\r\na\r\nffffffffffffffff\r\n", "limit of 64" },
	{ CHUNKED "10000000000000001\r\n", "limit of 64" },
	{ CHUNKED "1\r\nab\r\n", "stated size" },
};

TEST_EACH(test_http_broken_request_is_refused_by_its_cause, ARRAY_SIZE(broken))
{
	const char *text = broken[_i].text;

	assert_refused(request(text), broken[_i].cause);
	assert_refused(feed(false, text, strlen(text), 1), broken[_i].cause);
}

TEST(test_http_leaves_the_next_message_after_this_one)
{
	ck_assert_int_eq(request(CHUNKED "1\r\na\r\n0\r\n\r\nGET /next"), 1);
	assert_body("a");
	ck_assert_uint_eq(length - message.length, 9);
	ck_assert_mem_eq(buffer + message.length, "GET /next", 9);
}

TEST(test_http_line_may_fill_the_limit_but_not_pass_it)
{
	int fits = HTTP_LINE_MAX - (int)strlen("GET / HTTP/1.1\r\n");
	char text[2 * HTTP_LINE_MAX];

	text_format(text, sizeof(text), "GET /%0*d HTTP/1.1\r\n\r\n", fits, 0);
	ck_assert_int_eq(request(text), 1);
	text_format(text, sizeof(text), "GET /%0*d HTTP/1.1\r\n\r\n", fits + 1, 0);
	assert_refused(request(text), "longer than 1024");
}

TEST_EACH(test_http_endless_headers_and_trailers_are_refused, 2)
{
	AUTO_BUF struct buf text = { 0 };

	buf_printf(&text, "%s", _i ? CHUNKED "0\r\n" : "GET / HTTP/1.1\r\n");
	for (int i = 0; i < HTTP_HEAD_MAX; i++)
		buf_printf(&text, "a:\r\n");
	assert_refused(feed(false, (char *)text.data, text.length, 100), "longer than 8192");
}

TEST(test_http_headers_are_found_in_any_case_and_trimmed)
{
	ck_assert_int_eq(request("GET /x HTTP/1.1\r\nEmpty:\r\nA: B\r\nB:  c: d \r\nb: 2\r\n\r\n"),
			 1);
	ck_assert_str_eq(http_header(&message, "b"), "c: d");
	ck_assert_str_eq(http_header(&message, "EMPTY"), "");
	ck_assert_ptr_null(http_header(&message, "GET"));
}

static const struct {
	const char *text;
	bool keep_alive;
} lifetimes[] = {
	{ "GET / HTTP/1.1\r\n\r\n", true },
	{ "GET / HTTP/1.0\r\n\r\n", false },
	{ "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", true },
	{ "GET / HTTP/1.1\r\nConnection: TE, Close\r\nConnection: keep-alive\r\n\r\n", false },
};

TEST_EACH(test_http_version_and_connection_header_decide_keep_alive, ARRAY_SIZE(lifetimes))
{
	ck_assert_int_eq(request(lifetimes[_i].text), 1);
	ck_assert_int_eq(message.keep_alive, lifetimes[_i].keep_alive);
}

TEST(test_http_expectation_is_known_before_the_body)
{
	ck_assert_int_eq(
		request("PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"), 0);
	ck_assert(message.stage > HTTP_HEADERS && message.expects_continue);
}

TEST(test_http_response_has_a_status_and_a_stated_length)
{
	ck_assert_int_eq(response("HTTP/1.1 204 \r\nServer: x\r\n\r\n"), 1);
	ck_assert_uint_eq(message.status, 204);
	ck_assert_str_eq(http_header(&message, "server"), "x");
	ck_assert_int_eq(response("HTTP/1.1 400 Bad Request\r\nContent-Length: 2\r\n\r\n{}"), 1);
	assert_body("{}");
	assert_refused(response("HTTP/1.1 200 OK\r\n\r\n"), "no Content-Length");
	assert_refused(response("HTTP/1.1 20 OK\r\n"), "status line");
	assert_refused(response("HTTP/1.1\r\n"), "status line");
}

TEST_EACH(test_http_damaged_request_gets_one_verdict_however_it_is_cut, ARRAY_SIZE(requests))
{
	static const char awkward[] = "\r\n :;0f\t\xff";
	size_t size = strlen(requests[_i].text);
	uint64_t seed = (uint64_t)_i + 1;
	char text[128];

	for (int round = 0; round < 300; round++) {
		memcpy(text, requests[_i].text, size);
		for (int i = 0; i <= round % 3; i++)
			text[unit_random(&seed) % size] =
				awkward[unit_random(&seed) % sizeof(awkward)];

		int whole = feed(false, text, size, size);
		size_t kept = message.length;

		ck_assert_int_eq(feed(false, text, size, 1 + unit_random(&seed) % 7), whole);
		ck_assert_uint_eq(message.length, kept);
	}
}
