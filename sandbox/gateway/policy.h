/* An allow-list, and every decision that is drawn from it. All zeroes allows nothing. */
#pragma once

#include "base/buf.h"
#include "sandbox/gateway/rule.h"

#define POLICY_RULES_MAX 8192

struct policy {
	struct buf rules; /* of struct allow_rule */
};

MUST_CHECK int policy_add(struct policy *policy, const char *rule, struct error *err);
void policy_free(struct policy *policy);

/* Whether the guest may dial this host, or name it in a Host header or a ClientHello. */
bool policy_allows(const struct policy *policy, const struct host *host, uint16_t port);

/* Whether a name that is allowed may lead to this address: it must be public, or listed. */
bool policy_allows_resolved(const struct policy *policy, const struct in6_addr *address,
			    uint16_t port);
