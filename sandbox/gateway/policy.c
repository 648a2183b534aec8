#include "sandbox/gateway/policy.h"

#include "base/text.h"

#define FOR_EACH_RULE(rule, policy)                                                         \
	for (const struct allow_rule *rule = (const void *)(policy)->rules.data;            \
	     rule && (const uint8_t *)rule < (policy)->rules.data + (policy)->rules.length; \
	     rule++)

struct range {
	struct in6_addr start;
	uint8_t prefix;
};

/* clang-format off */
#define V4(a, b, c, bits) { { .s6_addr = { [10] = 0xff, 0xff, a, b, c } }, RULE_V4_PREFIX + (bits) }
#define V6(bits, ...) { { .s6_addr = { __VA_ARGS__ } }, bits }
/* clang-format on */

static const struct range not_public[] = {
	V4(0, 0, 0, 8),			   /* this host */
	V4(10, 0, 0, 8),		   /* private */
	V4(100, 64, 0, 10),		   /* shared within a carrier, a cloud or a VPN */
	V4(127, 0, 0, 8),		   /* loopback */
	V4(169, 254, 0, 16),		   /* link-local */
	V4(172, 16, 0, 12),		   /* private */
	V4(192, 0, 0, 24),		   /* protocol assignments */
	V4(192, 168, 0, 16),		   /* private */
	V4(224, 0, 0, 3),		   /* multicast, reserved and broadcast */
	V6(96, 0),			   /* this host, loopback, and IPv4-compatible */
	V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), /* local translation to IPv4 */
	V6(32, 0x20, 0x01),		   /* Teredo */
	V6(7, 0xfc),			   /* private */
	V6(9, 0xfe, 0x80),		   /* link-local and site-local */
	V6(8, 0xff),			   /* multicast */
};

/* These lead to the IPv4 address that follows the prefix. */
static const struct range translated[] = {
	V6(96, 0, 0x64, 0xff, 0x9b), /* NAT64 */
	V6(16, 0x20, 0x02),	     /* 6to4 */
};

static bool is_within(const struct in6_addr *address, const struct in6_addr *start,
		      unsigned int prefix)
{
	struct in6_addr network = rule_network(address, prefix);

	return ip_is_v4(address) == ip_is_v4(start) && IN6_ARE_ADDR_EQUAL(&network, start);
}

/* The shortest prefix that a rule may have, to list this address. It is 0 for a public one. */
static unsigned int least_prefix(const struct in6_addr *address)
{
	ARRAY_FOR_EACH(range, not_public)
		if (is_within(address, &range->start, range->prefix))
			return range->prefix;
	ARRAY_FOR_EACH(range, translated) {
		struct in6_addr inner = ip_from_v4(address->s6_addr + range->prefix / 8);

		if (is_within(address, &range->start, range->prefix) && least_prefix(&inner))
			return range->prefix + least_prefix(&inner) - RULE_V4_PREFIX;
	}
	return 0;
}

static bool has_address(const struct allow_rule *rule, const struct in6_addr *address)
{
	return rule->host.is_address && is_within(address, &rule->host.address, rule->prefix) &&
	       rule->prefix >= least_prefix(address);
}

static bool is_below(const char *name, const char *domain)
{
	for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
		if (text_equal(dot + 1, domain))
			return true;
	return false;
}

static bool has_host(const struct allow_rule *rule, const struct host *host)
{
	if (host->is_address)
		return has_address(rule, &host->address);
	if (rule->kind == RULE_DOMAIN)
		return is_below(host->text, rule->host.text);
	return text_equal(host->text, rule->host.text);
}

static bool has_port(const struct allow_rule *rule, uint16_t port)
{
	return rule->port ? port == rule->port : rule->kind == RULE_RANGE || rule_is_web_port(port);
}

bool policy_allows(const struct policy *policy, const struct host *host, uint16_t port)
{
	FOR_EACH_RULE(rule, policy)
		if (has_port(rule, port) && has_host(rule, host))
			return true;
	return false;
}

/*
 * Whether the list has this address. Only a rule that lies wholly within a range that is not public
 * lists such an address, so 0.0.0.0/0 does not. A rule that gives no port lists it for any.
 */
static bool is_listed(const struct policy *policy, const struct in6_addr *address, uint16_t port)
{
	FOR_EACH_RULE(rule, policy)
		if ((!rule->port || rule->port == port) && has_address(rule, address))
			return true;
	return false;
}

bool policy_allows_resolved(const struct policy *policy, const struct in6_addr *address,
			    uint16_t port)
{
	return !least_prefix(address) || is_listed(policy, address, port);
}

int policy_add(struct policy *policy, const char *text, struct error *err)
{
	struct allow_rule rule;

	if (policy->rules.length == POLICY_RULES_MAX * sizeof(rule))
		return error_set(err, "an allow-list has at most %d entries", POLICY_RULES_MAX);
	if (rule_parse(&rule, text, err) < 0)
		return -1;
	buf_append(&policy->rules, &rule, sizeof(rule));
	return policy->rules.failed ? error_set(err, "there is no memory for the allow-list") : 0;
}

void policy_free(struct policy *policy)
{
	buf_free(&policy->rules);
}
