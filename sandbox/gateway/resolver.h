/* Looks names up in /etc/hosts and then in DNS, on an event loop, with no search domain. */
#pragma once

#include <netinet/in.h>

#include "base/loop.h"

#define LOOKUP_ADDRESSES_MAX 16

struct lookup;

/* With no addresses, the name could not be resolved. */
typedef void lookup_handler(struct lookup *lookup);

struct lookup {
	lookup_handler *handler;
	struct in6_addr addresses[LOOKUP_ADDRESSES_MAX]; /* the most promising first */
	size_t count;
};

/* Reads /etc/resolv.conf. From here on, /etc/hosts is the only file that is needed. */
MUST_CHECK int resolver_init(struct loop *loop, struct error *err);

/* The handler runs once, perhaps before this returns. The lookup must last until then. */
void resolver_look_up(struct lookup *lookup, const char *name, lookup_handler *handler);
