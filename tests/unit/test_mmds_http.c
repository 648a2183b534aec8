/* What the metadata service answers, its tokens and its store. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "devices/mmds_http.h"
#include "tests/unit/unit.h"

#define DOCUMENT                                                                         \
	"{\"z\": {\"b\": {}, \"a\": \"text\", \"B\": [\"x\", {\"k\": 0.1}]}, \"n\": 5, " \
	"\"a/b~\": \"escaped\"}"
#define AS_JSON "Accept: application/json\r\n"
#define TTL "X-metadata-token-ttl-seconds: "
#define TOKEN_PUT "PUT /latest/api/token"

static struct mmds mmds = { .store.size_max = MIB };
static uint64_t now_ns = NS_PER_S;
static char head[512], body[512];

static void put(const char *text)
{
	json_auto_t *document = json_loads(text, 0, NULL);

	assert_ok(mmds_store_put(&mmds.store, document, &err));
}

static void configure(enum mmds_version version, bool imds_compat)
{
	struct mmds_config config = { version, MMDS_ADDRESS_DEFAULT, imds_compat };

	assert_ok(mmds_configure(&mmds, &config, &err));
	put(DOCUMENT);
}

/* Returns the status, and leaves the rest in `head` and `body`. */
static unsigned int ask(const char *start, const char *headers)
{
	struct http_message request = { 0 }, response = { .is_response = true, .body_max = MIB };
	AUTO_BUF struct buf in = { 0 }, out = { 0 };

	buf_printf(&in, "%s HTTP/1.1\r\n%s\r\n", start, headers);
	ck_assert_int_eq(http_parse(&request, (char *)in.data, &in.length, &err), 1);

	bool stays_open = mmds_http_answer(&mmds, &request, now_ns, &out);

	text_format(head, sizeof(head), "%.*s", (int)out.length, out.data);
	ck_assert_int_eq(http_parse(&response, (char *)out.data, &out.length, &err), 1);
	ck_assert(response.length == out.length && response.keep_alive == stays_open);
	text_format(body, sizeof(body), "%.*s", (int)response.body_length, response.body);
	return response.status;
}

static unsigned int ask_with_token(const char *name, const char *token)
{
	char header[256];

	text_format(header, sizeof(header), "%s: %s\r\n", name, token);
	return ask("GET /z/a", header);
}

static struct mmds_token fetch_token(void)
{
	struct mmds_token token;

	ck_assert_uint_eq(ask(TOKEN_PUT, TTL "60\r\n"), 200);
	ck_assert_uint_eq(strlen(body), 48);
	text_copy(token.text, sizeof(token.text), body);
	return token;
}

static const struct exchange {
	const char *start;
	const char *headers;
	unsigned int status;
	const char *body;   /* all of it, if it is given */
	const char *header; /* one that the response has */
} exchanges[] = {
	{ "GET /", "", 200, "a/b~\nn\nz/", "Content-Type: text/plain\r\n" },
	{ "GET //z///", "", 200, "B\na\nb/" },
	{ "GET /z/b", "", 200, "" },
	{ "GET /z/a", "Accept: */*\r\n", 200, "text" },
	{ "GET /z/a", "Accept: application/json, */*\r\n", 200, "text" },
	{ "GET /z/a", AS_JSON, 200, "\"text\"", "Content-Type: application/json\r\n" },
	{ "GET /z", AS_JSON, 200, "{\"B\":[\"x\",{\"k\":0.1}],\"a\":\"text\",\"b\":{}}" },
	{ "GET http://host/a~1b~0", "", 200, "escaped" },
	{ "GET /z/B/0", "Connection: close\r\n", 200, "x", "Connection: close\r\n" },
	{ "GET /n", AS_JSON, 200, "5" },
	{ "GET /n", "", 501 },
	{ "GET /z/B", "", 501 },
	{ "GET /z/B/00", "", 404 },
	{ "GET /z/B/2", "", 404 },
	{ "GET /z/a/~", AS_JSON, 404, "Resource not found: /z/a/~.", "text/plain" },
	{ "GET z", "", 400 },
	{ "PUT /z", TTL "1\r\n", 404 },
	{ TOKEN_PUT "/", TTL "1\r\n", 404 },
	{ "PUT //latest//api/token", TTL "1\r\n", 200, NULL, TTL "1\r\n" },
	{ TOKEN_PUT, "x-aws-ec2-metadata-token-ttl-seconds: 21600\r\n", 200, NULL,
	  "X-aws-ec2-metadata-token-ttl-seconds: 21600\r\n" },
	{ TOKEN_PUT, "", 400 },
	{ TOKEN_PUT, TTL "0\r\n", 400 },
	{ TOKEN_PUT, TTL "21601\r\n", 400 },
	{ TOKEN_PUT, TTL "-1\r\n", 400 },
	{ TOKEN_PUT, TTL "1\r\nx-forwarded-for: 192.0.2.1\r\n", 400 },
	{ "PATCH /", "", 405, NULL, "Allow: GET, PUT\r\n" },
	{ "DELETE /", "", 405, NULL, "Allow: GET, PUT\r\n" },
	{ "HEAD /", "", 501, NULL, "Connection: close\r\n" },
};

TEST_EACH(test_mmds_request_gets_its_answer, ARRAY_SIZE(exchanges))
{
	const struct exchange *exchange = &exchanges[_i];

	configure(MMDS_V1, false);
	ck_assert_uint_eq(ask(exchange->start, exchange->headers), exchange->status);
	if (exchange->body)
		ck_assert_str_eq(body, exchange->body);
	ck_assert_msg(strstr(head, exchange->header ?: ""), "%s", head);
}
END_TEST

TEST(test_mmds_imds_compat_answers_in_text)
{
	configure(MMDS_V1, true);
	ck_assert_uint_eq(ask("GET /z/a", AS_JSON), 200);
	ck_assert_str_eq(body, "text");
	ck_assert_uint_eq(ask("GET /n", AS_JSON), 501);
}
END_TEST

TEST(test_mmds_empty_store_holds_null)
{
	ck_assert_uint_eq(ask("GET /", AS_JSON), 200);
	ck_assert_str_eq(body, "null");
	ck_assert_uint_eq(ask("GET /latest", ""), 404);
}
END_TEST

TEST_EACH(test_mmds_missing_and_bad_tokens_are_counted_and_only_v2_refuses_them, 2)
{
	unsigned int status = _i == MMDS_V2 ? 401 : 200;

	configure(_i, false);
	ck_assert_uint_eq(ask("GET /z/a", ""), status);
	ck_assert_uint_eq(ask_with_token("X-metadata-token", ""), status);
	ck_assert_uint_eq(ask_with_token("X-metadata-token", "guess"), status);
	ck_assert_uint_eq(ask_with_token("X-metadata-token", fetch_token().text), 200);
	ck_assert_uint_eq(ask_with_token("X-AWS-EC2-metadata-token", fetch_token().text), 200);
	ck_assert_uint_eq(mmds_counts.rx_no_token, 1);
	ck_assert_uint_eq(mmds_counts.rx_invalid_token, 2);
}
END_TEST

TEST(test_mmds_token_ends_with_its_time_or_its_keys)
{
	configure(MMDS_V2, false);

	struct mmds_token token = fetch_token();

	now_ns += 60 * NS_PER_S - 1;
	ck_assert_uint_eq(ask_with_token("X-metadata-token", token.text), 200);
	now_ns++;
	ck_assert_uint_eq(ask_with_token("X-metadata-token", token.text), 401);

	token = fetch_token();
	configure(MMDS_V2, false);
	ck_assert_uint_eq(ask_with_token("X-metadata-token", token.text), 401);
}
END_TEST

TEST(test_mmds_token_hides_its_time_and_survives_no_change)
{
	char expiry[17];

	configure(MMDS_V2, false);

	struct mmds_token token = fetch_token();

	text_format(expiry, sizeof(expiry), "%" PRIx64, now_ns + 60 * NS_PER_S);
	ck_assert(!strstr(token.text, expiry));
	for (size_t i = 0; i < MMDS_TOKEN_LENGTH; i++)
		for (int byte = 0; byte <= UINT8_MAX; byte++) {
			struct mmds_token changed = token;

			changed.text[i] = (char)byte;
			ck_assert(mmds_token_is_valid(&mmds.keys, changed.text, now_ns) ==
				  (byte == token.text[i]));
		}
}
END_TEST

TEST(test_siphash_gives_the_reference_result)
{
	struct siphash_key key = { { 0x0706050403020100, 0x0f0e0d0c0b0a0908 } };

	ck_assert_uint_eq(siphash(&key, 0x0706050403020100), 0x93f5f5799a932462);
}
END_TEST

static void *count_up(void *last)
{
	for (int i = 1; i <= *(int *)last; i++) {
		json_auto_t *patch = json_pack("{si si}", "a", i, "b", i);

		assert_ok(mmds_store_patch(&mmds.store, patch, &err));
	}
	return NULL;
}

TEST(test_mmds_reader_sees_whole_documents_while_another_thread_writes)
{
	int last = 3000, a = 0, b = 0;
	pthread_t writer;

	put("{\"a\": 0, \"b\": 0}");
	ck_assert_int_eq(pthread_create(&writer, NULL, count_up, &last), 0);
	while (a == b && a < last) {
		json_auto_t *document = mmds_store_get(&mmds.store, "/");

		if (json_unpack(document, "{si si}", "a", &a, "b", &b) < 0)
			break;
	}
	pthread_join(writer, NULL);
	ck_assert(a == last && b == last);
}
END_TEST
