#include "sandbox/gateway/rule.h"

#include <strings.h>

#include "base/text.h"

/* Room for a name in UTF-8 whose ASCII form is as long as any. */
#define TYPED_MAX 1024

static const struct {
	const char *prefix;
	uint16_t port;
} schemes[] = {
	{ "git://", 9418 },
	{ "git+ssh://", 22 },
	{ "ssh://", 22 },
};

struct in6_addr rule_network(const struct in6_addr *address, unsigned int prefix)
{
	struct in6_addr network = *address;

	for (unsigned int bit = prefix; bit < RULE_ADDRESS_BITS; bit++)
		network.s6_addr[bit / 8] &= ~(0x80 >> bit % 8);
	return network;
}

const char *rule_format(const struct allow_rule *rule, char text[RULE_TEXT_SIZE])
{
	bool is_v4 = ip_is_v4(&rule->host.address);
	bool brackets = rule->host.is_address && !is_v4 && rule->port;

	text_format(text, RULE_TEXT_SIZE, "%s%s%s", rule->kind == RULE_DOMAIN ? "*." : "",
		    brackets ? "[" : "", rule->host.text);
	if (rule->kind == RULE_RANGE)
		text_append(text, RULE_TEXT_SIZE, "/%d",
			    rule->prefix - (is_v4 ? RULE_V4_PREFIX : 0));
	if (rule->port)
		text_append(text, RULE_TEXT_SIZE, "%s:%u", brackets ? "]" : "", rule->port);
	return text;
}

const char *rule_suggest(const struct host *host, uint16_t port, char text[RULE_TEXT_SIZE])
{
	struct allow_rule rule = { .host = *host, .port = rule_is_web_port(port) ? 0 : port };

	return rule_format(&rule, text);
}

/* Leaves `*text` at what comes before the port, less any brackets. */
static int cut_port(char **text, uint16_t *port, struct error *err)
{
	char *colon = strrchr(*text, ':');
	char *bracket = **text == '[' ? strchr(*text, ']') : NULL;
	uint64_t number;

	if (bracket && (!bracket[1] || bracket + 1 == colon)) {
		colon = bracket[1] ? colon : NULL;
		*bracket = '\0';
		++*text;
	} else if (colon != strchr(*text, ':')) {
		colon = NULL;
	}
	if (!colon)
		return 0;
	*colon = '\0';
	if (!text_to_u64(colon + 1, UINT16_MAX, &number) || !number)
		return error_set(err, "'%s' is not a port from 1 to 65535", colon + 1);
	*port = (uint16_t)number;
	return 0;
}

static int parse_range(struct allow_rule *rule, char *text, char *slash, struct error *err)
{
	unsigned int skipped = strchr(text, ':') ? 0 : RULE_V4_PREFIX;
	char right[RULE_TEXT_SIZE];
	uint64_t bits;

	*slash = '\0';
	if (host_parse_typed(&rule->host, text, err) < 0)
		return -1;
	if (!rule->host.is_address || !text_to_u64(slash + 1, RULE_ADDRESS_BITS - skipped, &bits))
		return error_set(err, "a range looks like 192.0.2.0/24 or 2001:db8::/32");
	rule->kind = RULE_RANGE;
	rule->prefix = (uint8_t)(skipped + bits);

	struct in6_addr network = rule_network(&rule->host.address, rule->prefix);

	if (IN6_ARE_ADDR_EQUAL(&network, &rule->host.address))
		return 0;
	rule->host.address = network;
	ip_format(&network, rule->host.text);
	return error_set(err, "that range starts elsewhere: use %s, or %s for the one address",
			 rule_format(rule, right), text);
}

static int parse_plain(struct allow_rule *rule, char *text, struct error *err)
{
	*rule = (struct allow_rule){ .prefix = RULE_ADDRESS_BITS };
	if (cut_port(&text, &rule->port, err) < 0)
		return -1;

	char *slash = strchr(text, '/');
	const char *domain = text_after(text, "*.");

	if (slash)
		return parse_range(rule, text, slash, err);
	if (strchr(domain ?: text, '*') || *text == '.')
		return error_set(err, "a wildcard looks like '*.example.com'");
	if (host_parse_typed(&rule->host, domain ?: text, err) < 0)
		return -1;
	if (domain && rule->host.is_address)
		return error_set(err, "a range looks like 192.0.2.0/24 or 2001:db8::/32");
	rule->kind = domain ? RULE_DOMAIN : RULE_HOST;
	return 0;
}

/* With a scheme, a user, or a path; what follows the slash of a range is a number. */
static bool is_url(const char *text)
{
	const char *slash = strchr(text, '/');

	return strpbrk(text, "@?#") ||
	       (slash && (!slash[1] || slash[1 + strspn(slash + 1, "0123456789]:")]));
}

static int refuse_url(char *url, struct error *err)
{
	char *scheme_end = strstr(url, "://");
	char *authority = scheme_end ? scheme_end + strlen("://") : url;
	char right[RULE_TEXT_SIZE];
	struct allow_rule rule;
	uint16_t port = 0;

	ARRAY_FOR_EACH(scheme, schemes)
		if (!strncasecmp(url, scheme->prefix, strlen(scheme->prefix)))
			port = scheme->port;
	authority[strcspn(authority, "/?#")] = '\0';

	char *at = strrchr(authority, '@');

	if (at)
		authority = at + 1;
	if (at && !scheme_end) { /* git@example.com:project */
		*strchrnul(authority, ':') = '\0';
		port = 22;
	}
	if (parse_plain(&rule, authority, err) < 0)
		return error_set(err, "give a host and not a URL, as in --allow example.com");
	rule.port = rule.port ?: port;
	return error_set(err, "give a host and not a URL: --allow %s", rule_format(&rule, right));
}

int rule_parse(struct allow_rule *rule, const char *text, struct error *err)
{
	char copy[TYPED_MAX];

	if (!text_copy(copy, sizeof(copy), text))
		return error_set(err, "it is too long for a host name: the limit is %d bytes",
				 HOST_TEXT_SIZE - 1);
	if (is_url(copy))
		return refuse_url(copy, err);
	if (strpbrk(copy, ", "))
		return error_set(err, "give each host an option of its own");
	return parse_plain(rule, copy, err);
}
