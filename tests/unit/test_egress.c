/* The guest's name server. What needs a kernel is in test_egress_guest.py. */
#include "guest/egress/dns.h"
#include "guest/egress/names.h"
#include "tests/unit/unit.h"

#define HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define TYPE_A "\0\0\1\0\1"
#define BYTES(text) text, sizeof(text) - 1

static uint8_t message[DNS_MESSAGE_MAX];

#define RCODE (message[3] & 0xf)
#define ANSWERS message[7]

static size_t ask(const void *query, size_t length)
{
	memcpy(message, query, length);
	return dns_answer(message, length);
}

static struct in6_addr address_for(const void *query, size_t length)
{
	size_t answer_length = ask(query, length);

	ck_assert(RCODE == 0 && ANSWERS == 1);
	ck_assert_mem_eq(message + 12, (const char *)query + 12, length - 12);
	return ip_from_v4(message + answer_length - 4);
}

TEST(each_name_keeps_an_address_of_its_own_in_any_case)
{
	struct in6_addr a = address_for(BYTES(HEADER "\1a\7example" TYPE_A));
	struct in6_addr b = address_for(BYTES(HEADER "\1b\7example" TYPE_A));
	struct in6_addr again = address_for(BYTES(HEADER "\1A\7eXample" TYPE_A));

	ck_assert_str_eq(names_name_of(&a), "a.example");
	ck_assert_str_eq(names_name_of(&b), "b.example");
	ck_assert(IN6_ARE_ADDR_EQUAL(&a, &again));
	b.s6_addr[15]++;
	ck_assert_ptr_null(names_name_of(&b));
}

TEST(localhost_is_the_guest_itself)
{
	struct in6_addr address = address_for(BYTES(HEADER "\3app\11localhost" TYPE_A));
	char text[IP_TEXT_SIZE];

	ck_assert_str_eq(ip_format(&address, text), "127.0.0.1");
}

static const struct {
	const char *query;
	size_t length;
	int rcode;
} unanswered[] = {
	{ BYTES(HEADER "\1a\7example\0\0\x1c\0\1"), 0 }, /* AAAA */
	{ BYTES(HEADER "\1a\7example\0\0\x10\0\1"), 0 }, /* TXT */
	{ BYTES(HEADER "\3a.b\7example" TYPE_A), 3 },
	{ BYTES(HEADER TYPE_A), 3 },
	{ BYTES(HEADER "\xc0\x0c" TYPE_A), 1 },
	{ BYTES(HEADER "\7exam"), 1 },
	{ BYTES(HEADER "\1a\0\0\1"), 1 },
};

TEST_EACH(any_other_question_gets_no_record, ARRAY_SIZE(unanswered))
{
	ck_assert_uint_ge(ask(unanswered[_i].query, unanswered[_i].length), 12);
	ck_assert_int_eq(RCODE, unanswered[_i].rcode);
	ck_assert_int_eq(ANSWERS, 0);
}

TEST(a_name_of_any_length_stays_within_the_message)
{
	for (size_t labels = 1; 12 + 2 * labels + 5 <= DNS_MESSAGE_MAX; labels++) {
		uint8_t query[DNS_MESSAGE_MAX] = HEADER;

		for (size_t i = 0; i < labels; i++)
			memcpy(query + 12 + 2 * i, (uint8_t[]){ 1, 'a' }, 2);
		memcpy(query + 12 + 2 * labels, BYTES(TYPE_A));
		ask(query, 12 + 2 * labels + 5);
		ck_assert_int_eq(ANSWERS, labels <= 127);
	}
}
