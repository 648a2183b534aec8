/* One entry of an allow-list, and its text. */
#pragma once

#include "sandbox/gateway/host.h"

#define RULE_TEXT_SIZE (HOST_TEXT_SIZE + sizeof("*.:65535"))
#define RULE_ADDRESS_BITS 128
#define RULE_V4_PREFIX (IP_V4_OFFSET * 8)

enum rule_kind {
	RULE_HOST,   /* example.com, 192.0.2.1, [2001:db8::1] */
	RULE_DOMAIN, /* *.example.com: every name below it, at any depth */
	RULE_RANGE,  /* 192.0.2.0/24 */
};

struct allow_rule {
	enum rule_kind kind;
	struct host host;
	uint8_t prefix; /* of an address or a range, counted in the 128 bits of its mapped form */
	uint16_t port;	/* 0: every port of a range, and 80 and 443 of anything else */
};

/* Where it can tell what was meant, the error shows the right form. */
MUST_CHECK int rule_parse(struct allow_rule *rule, const char *text, struct error *err);
/* Rules that mean the same have the same text. Returns the buffer. */
const char *rule_format(const struct allow_rule *rule, char text[RULE_TEXT_SIZE]);

/* The text of the plainest rule that allows this. */
const char *rule_suggest(const struct host *host, uint16_t port, char text[RULE_TEXT_SIZE]);

static inline bool rule_is_web_port(uint16_t port)
{
	return port == 80 || port == 443;
}

/* The address with all but its first `prefix` bits cleared. */
struct in6_addr rule_network(const struct in6_addr *address, unsigned int prefix);
