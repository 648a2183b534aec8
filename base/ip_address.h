/* Addresses of both IP versions in one type: an IPv4 address is mapped, as ::ffff:a.b.c.d. */
#pragma once

#include <netinet/in.h>

#include "base/compiler.h"

#define IP_TEXT_SIZE INET6_ADDRSTRLEN
/* Where the four bytes of an IPv4 address are. */
#define IP_V4_OFFSET 12

union ip_socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static inline bool ip_is_v4(const struct in6_addr *address)
{
	return IN6_IS_ADDR_V4MAPPED(address);
}

struct in6_addr ip_from_v4(const void *four_bytes);

/* Takes only the standard forms: no brackets, no zone, and four decimal numbers for IPv4. */
MUST_CHECK bool ip_parse(const char *text, struct in6_addr *address);
/* Returns the buffer. */
const char *ip_format(const struct in6_addr *address, char text[IP_TEXT_SIZE]);

/* In the address's own family. Returns the length to give to the kernel. */
socklen_t ip_to_socket_address(const struct in6_addr *address, uint16_t port,
			       union ip_socket_address *result);
