/* A host as a guest or a user names it, brought to the one form in which hosts are compared. */
#pragma once

#include "base/error.h"
#include "base/ip_address.h"

#define HOST_TEXT_SIZE 254

struct host {
	/* Lower-case ASCII with no dot at the end, or else the standard text of the address. */
	char text[HOST_TEXT_SIZE];
	bool is_address;
	struct in6_addr address;
};

/* Any bytes at all. False unless they are an ASCII name or an address, with no port. */
MUST_CHECK bool host_parse(struct host *host, const void *bytes, size_t length);

/* What a user typed: as above, but an international name in UTF-8 is converted. */
MUST_CHECK int host_parse_typed(struct host *host, const char *text, struct error *err);
