/*
 * Which site the opening bytes of a connection ask for: the Host of an HTTP request, or the server
 * name in a TLS ClientHello. These parsers take hostile bytes, and do no I/O.
 *
 * Servers differ in what they make of a request that bends the rules. So anything that one might
 * take for HTTP or TLS counts as such, and must then be strictly well formed.
 */
#pragma once

#include "sandbox/gateway/host.h"

#define OPENING_MAX (64 * KIB)

enum opening {
	/* Ask again when there are more bytes. Neither is returned for OPENING_MAX of them. */
	OPENING_UNDECIDED, /* no server can act on these yet, and the client may await a reply */
	OPENING_PARTIAL,   /* HTTP or TLS, with the name still to come */

	OPENING_NAMED,
	OPENING_NAMELESS, /* another protocol, or an HTTP request for the server's default site */
	OPENING_HIDDEN,	  /* TLS with no server name, or HTTP/2: the site is named out of sight */
	OPENING_MALFORMED,
};

/* Takes all that the client has sent so far. `name` is set for OPENING_NAMED. */
enum opening opening_inspect(const uint8_t *bytes, size_t length, struct host *name);

/* The two that it chooses between. */
enum opening opening_inspect_http(const uint8_t *bytes, size_t length, struct host *name);
enum opening opening_inspect_tls(const uint8_t *bytes, size_t length, struct host *name);
