#include "base/text.h"
#include "sandbox/gateway/messages.h"
#include "sandbox/gateway/policy.h"
#include "tests/unit/unit.h"

static struct policy policy;

static void allow(const char *rules)
{
	char copy[256], *rest;

	text_copy(copy, sizeof(copy), rules);
	for (char *rule = strtok_r(copy, " ", &rest); rule; rule = strtok_r(NULL, " ", &rest))
		assert_ok(policy_add(&policy, rule, &err));
}

static struct host host_of(const char *text)
{
	struct host host;

	ck_assert_msg(host_parse(&host, text, strlen(text)), "%s", text);
	return host;
}

static const char *const spellings[][2] = {
	{ "Example.COM.", "example.com" },
	{ "example.com.:8443", "example.com:8443" },
	{ "*.Example.com:22", "*.example.com:22" },
	{ "_dev-1.internal", "_dev-1.internal" },
	{ "B\u00dcCHER.example", "xn--bcher-kva.example" },
	{ "*.fa\u00df.example:81", "*.xn--fa-hia.example:81" },
	{ "192.0.2.1:80", "192.0.2.1:80" },
	{ "192.0.2.0/24", "192.0.2.0/24" },
	{ "192.0.2.0/24:5432", "192.0.2.0/24:5432" },
	{ "0.0.0.0/0", "0.0.0.0/0" },
	{ "2001:DB8:0::1", "2001:db8::1" },
	{ "[2001:db8::1]", "2001:db8::1" },
	{ "[2001:db8::1]:22", "[2001:db8::1]:22" },
	{ "2001:db8::/32", "2001:db8::/32" },
	{ "[2001:db8::/32]:22", "[2001:db8::/32]:22" },
	{ "::ffff:192.0.2.1", "192.0.2.1" },
	{ "::ffff:192.0.2.0/120", "192.0.2.0/24" },
};

TEST_EACH(a_rule_has_one_text_which_parses_to_itself, ARRAY_SIZE(spellings))
{
	char text[RULE_TEXT_SIZE];
	struct allow_rule rule;

	for (int i = 0; i < 2; i++) {
		assert_ok(rule_parse(&rule, spellings[_i][i], &err));
		ck_assert_str_eq(rule_format(&rule, text), spellings[_i][1]);
	}
}

static const char *const mistakes[][2] = {
	{ "https://Example.com/simple?x=1", "not a URL: --allow example.com" },
	{ "http://user:secret@example.com:8080/", "not a URL: --allow example.com:8080" },
	{ "https://[2001:db8::1]:8443/", "--allow [2001:db8::1]:8443" },
	{ "https://*.example.com", "--allow *.example.com" },
	{ "example.com/", "not a URL: --allow example.com" },
	{ "example.com/a/b", "not a URL: --allow example.com" },
	{ "git@example.com:team/project.git", "--allow example.com:22" },
	{ "git://example.com/project", "--allow example.com:9418" },
	{ "file:///etc", "as in --allow example.com" },
	{ "a.example,b.example", "an option of its own" },
	{ "*", "'*.example.com'" },
	{ "*example.com", "'*.example.com'" },
	{ "a.*.example.com", "'*.example.com'" },
	{ ".example.com", "'*.example.com'" },
	{ "*.192.0.2.1", "192.0.2.0/24" },
	{ "192.0.2.7/24", "use 192.0.2.0/24, or 192.0.2.7 for the one address" },
	{ "192.0.2.0/33", "a range looks like" },
	{ "2001:db8::/129", "a range looks like" },
	{ "example.com/24", "a range looks like" },
	{ "example.com:0", "from 1 to 65535" },
	{ "example.com:65536", "from 1 to 65535" },
	{ "example.com:", "from 1 to 65535" },
	{ "example.com:https", "from 1 to 65535" },
	{ "", "neither" },
	{ "*.", "neither" },
	{ "a..example", "neither" },
	{ "example.com..", "neither" },
	{ "127.1", "neither" },
	{ "2130706433", "neither" },
	{ "0x7f000001", "neither" },
	{ "[2001:db8::1", "neither" },
	{ "fe80::1%eth0", "neither" },
	{ "\xff.example", "not a valid international name" },
};

TEST_EACH(a_mistake_is_named, ARRAY_SIZE(mistakes))
{
	assert_refused(policy_add(&policy, mistakes[_i][0], &err), mistakes[_i][1]);
	ck_assert_uint_eq(policy.rules.length, 0);
}

TEST(names_labels_and_lists_are_bounded)
{
	char name[300];
	struct host host;

	memset(name, 'a', sizeof(name));
	ck_assert(host_parse(&host, name, 63) && !host_parse(&host, name, 64));
	for (size_t i = 49; i < sizeof(name); i += 50)
		name[i] = '.';
	ck_assert(host_parse(&host, name, 253) && !host_parse(&host, name, 254));
	ck_assert(!host_parse(&host, "a.example\0.evil", 15));

	for (int i = 0; i < POLICY_RULES_MAX; i++)
		allow("example.com");
	assert_refused(policy_add(&policy, "example.com", &err), "at most 8192");
}

struct decision {
	const char *rules;
	const char *host;
	uint16_t port;
	bool allowed;
};

static const struct decision dialled[] = {
	{ "", "example.com", 443, false },
	{ "example.com", "EXAMPLE.com.", 80, true },
	{ "example.com", "example.com", 443, true },
	{ "example.com", "example.com", 22, false },
	{ "example.com", "www.example.com", 443, false },
	{ "example.com", "example.com.evil.example", 443, false },
	{ "example.com:22", "example.com", 22, true },
	{ "example.com:22", "example.com", 443, false },
	{ "a.example:22 b.example", "b.example", 22, false },
	{ "*.example.com", "a.example.com", 443, true },
	{ "*.example.com", "a.b.example.com", 443, true },
	{ "*.example.com", "example.com", 443, false },
	{ "*.example.com", "badexample.com", 443, false },
	{ "*.example.com", "a.badexample.com", 443, false },
	{ "*.example.com", "a.example.com", 8080, false },
	{ "b\u00fccher.example", "XN--BCHER-KVA.example", 443, true },
	{ "192.0.2.1", "192.0.2.1", 80, true },
	{ "192.0.2.1", "192.0.2.1", 22, false },
	{ "192.0.2.1", "::ffff:192.0.2.1", 80, true },
	{ "192.0.2.0/25", "192.0.2.127", 22, true },
	{ "192.0.2.0/25", "192.0.2.128", 22, false },
	{ "192.0.2.0/24:22", "192.0.2.1", 80, false },
	{ "2001:db8::/32", "2001:db8:ffff::1", 1, true },
	{ "2001:db8::/32", "2001:db9::1", 1, false },
	{ "0.0.0.0/0 ::/0", "example.com", 443, false },
	{ "0.0.0.0/0", "192.0.2.1", 443, true },
	{ "0.0.0.0/0", "2001:db8::1", 443, false },
	{ "::/0", "192.0.2.1", 443, false },
	{ "0.0.0.0/0 ::/0", "127.0.0.1", 443, false },
	{ "0.0.0.0/0 ::/0", "::1", 443, false },
	{ "10.0.0.0/8", "10.1.2.3", 443, true },
};

TEST_EACH(only_what_is_listed_may_be_dialled, ARRAY_SIZE(dialled))
{
	const struct decision *row = &dialled[_i];
	struct host host = host_of(row->host);

	allow(row->rules);
	ck_assert_int_eq(policy_allows(&policy, &host, row->port), row->allowed);
}

static const char *const not_public[] = {
	"0.0.0.0",
	"10.0.0.0",
	"10.255.255.255",
	"100.64.0.0",
	"100.127.255.255",
	"127.0.0.1",
	"127.255.255.255",
	"169.254.0.0",
	"169.254.255.255",
	"172.16.0.0",
	"172.31.255.255",
	"192.0.0.192",
	"192.168.0.0",
	"192.168.255.255",
	"224.0.0.1",
	"255.255.255.255",
	"::",
	"::1",
	"::ffff:127.0.0.1",
	"::10.0.0.1",
	"fc00::",
	"fdff::1",
	"fe80::1",
	"fec0::1",
	"ff02::1",
	"2001::1",
	"64:ff9b::10.0.0.1",
	"64:ff9b:1::1",
	"2002:7f00:1::1",
};

TEST_EACH(a_name_leads_to_an_address_that_is_not_public_only_if_that_is_listed,
	  ARRAY_SIZE(not_public))
{
	struct host host = host_of(not_public[_i]);
	char rule[RULE_TEXT_SIZE];

	allow("example.com:81 example.com:82 0.0.0.0/0 ::/0");
	ck_assert(!policy_allows_resolved(&policy, &host.address, 81));
	allow(rule_suggest(&host, 81, rule));
	ck_assert(policy_allows_resolved(&policy, &host.address, 81));
	ck_assert(!policy_allows_resolved(&policy, &host.address, 82));
	allow(host.text);
	ck_assert(policy_allows_resolved(&policy, &host.address, 82));
}

static const char *const public[] = {
	"1.0.0.0",     "9.255.255.255",	  "11.0.0.0",	 "100.63.255.255",   "100.128.0.0",
	"128.0.0.0",   "169.253.255.255", "169.255.0.0", "172.15.255.255",   "172.32.0.0",
	"192.169.0.0", "223.255.255.255", "2001:db8::1", "2002:c000:201::1", "64:ff9b::192.0.2.1",
};

TEST_EACH(a_name_leads_to_any_public_address, ARRAY_SIZE(public))
{
	struct host host = host_of(public[_i]);

	ck_assert(policy_allows_resolved(&policy, &host.address, 443));
}

/* A report's frame, as the keeper would get it. The channel has no socket, so it only queues. */
static struct frame frame_of(const struct gateway_report *report)
{
	static struct channel channel;

	gateway_report_send(&channel, report);
	return (struct frame){ GATEWAY_REPORT, channel.out.length - 2 * FRAME_WORD,
			       channel.out.data + 2 * FRAME_WORD };
}

TEST(a_report_arrives_whole_or_not_at_all)
{
	struct gateway_report sent = { GATEWAY_DENIED_SITE,
				       8443,
				       0,
				       5 * GIB,
				       7,
				       host_of("a.example"),
				       host_of("2001:db8::1"),
				       host_of("b.example") },
			      got;
	struct frame frame = frame_of(&sent);
	char hint[GATEWAY_HINT_SIZE];

	ck_assert(gateway_report_parse(&got, &frame));
	ck_assert(got.sent == sent.sent && got.received == 7 && got.address.is_address);
	ck_assert(gateway_report_hint(&got, NULL, hint));
	ck_assert_str_eq(hint, "denied a request for b.example on a connection to a.example:8443; "
			       "to permit it, use --allow b.example:8443");
	while (frame.length--)
		ck_assert(!gateway_report_parse(&got, &frame));
}

TEST(a_report_carries_no_control_code)
{
	struct gateway_report report = { GATEWAY_DENIED_HOST, 80, .host.text = "a\x1b[2J.example" };
	struct frame frame = frame_of(&report);

	ck_assert(!gateway_report_parse(&report, &frame));
}
