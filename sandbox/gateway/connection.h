/*
 * The guest's connections, each from its request to its last report:
 *
 *	READING -> RESOLVING -> CONNECTING -> OPEN
 *
 * A name is resolved only if it is allowed, an address is connected to only once it has itself
 * been checked, and the server gets no HTTP request or ClientHello until its site has been.
 */
#pragma once

#include "sandbox/gateway/messages.h"
#include "sandbox/gateway/policy.h"

struct connections {
	struct loop *loop;
	struct policy policy;
	/* It is called before the guest can know of the event. */
	void (*report)(const struct gateway_report *report);
	LIST_HEAD(, connection) list;
	unsigned int count;
};

/* Serves a non-blocking stream from the guest, and takes the descriptor. */
void connections_add(struct connections *connections, int fd);

/* Takes the policy, and cuts every connection that it does not allow. */
void connections_apply(struct connections *connections, struct policy *policy);

/* Cuts those that are open, so that their bytes are reported. */
void connections_abandon(struct connections *connections);
