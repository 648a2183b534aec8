/*
 * What the keeper and the gateway tell each other, in frames. The gateway reads the guest's bytes,
 * so the keeper believes nothing of a report until gateway_report_parse() has passed it.
 */
#pragma once

#include "base/formats/channel.h"
#include "sandbox/gateway/host.h"

#define GATEWAY_CONNECTIONS_MAX 500

enum gateway_frame {
	/* From the keeper. The gateway serves nobody until the first GATEWAY_APPLY. */
	GATEWAY_RULE = 1,  /* TEXT: an entry of the next allow-list */
	GATEWAY_APPLY = 2, /* that list is whole */

	/* From the gateway. */
	GATEWAY_APPLIED = 3, /* it is in force, and what it does not allow has been cut */
	/* event, port, errno, two words each of bytes sent and received, then three TEXTs */
	GATEWAY_REPORT = 4,
	GATEWAY_FAILED = 5, /* MESSAGE; it then exits */
};

/* Every connection ends with one event from GATEWAY_CLOSED on. */
enum gateway_event {
	GATEWAY_CONNECTED,

	GATEWAY_CLOSED,
	GATEWAY_REVOKED,	  /* by a new allow-list */
	GATEWAY_DENIED_HOST,	  /* which was not looked up */
	GATEWAY_DENIED_ADDRESS,	  /* the name has none that is public or listed */
	GATEWAY_DENIED_SITE,	  /* the Host header or the server name */
	GATEWAY_DENIED_HIDDEN,	  /* OPENING_HIDDEN */
	GATEWAY_DENIED_MALFORMED, /* OPENING_MALFORMED */
	GATEWAY_UNRESOLVED,
	GATEWAY_UNREACHABLE,
	GATEWAY_OVER_LIMIT,
	GATEWAY_BAD_REQUEST,
	GATEWAY_EVENT_COUNT
};

/* A host that is not known has an empty text. */
struct gateway_report {
	enum gateway_event event;
	uint16_t port;
	int error;	     /* the errno behind GATEWAY_UNREACHABLE */
	uint64_t sent;	     /* bytes that the guest got through to the server */
	uint64_t received;   /* and the other way */
	struct host host;    /* what the guest dialled */
	struct host address; /* what that led to */
	struct host site;    /* what its opening bytes asked for */
};

void gateway_report_send(struct channel *channel, const struct gateway_report *report);
MUST_CHECK bool gateway_report_parse(struct gateway_report *report, const struct frame *frame);

#define GATEWAY_HINT_SIZE 2048

/*
 * Says why a connection failed, and which --allow would mend that; given a sandbox's name, also
 * which `hutch policy`. False if there is nothing that the guest's own error does not say.
 */
bool gateway_report_hint(const struct gateway_report *report, const char *sandbox,
			 char hint[GATEWAY_HINT_SIZE]);
