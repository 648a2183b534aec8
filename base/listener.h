/*
 * A listening socket on a loop. One that cannot accept, as when descriptors have run out, would be
 * ready again at once, and for ever. So it rests for a moment, and its clients wait in the backlog.
 */
#pragma once

#include <sys/socket.h>

#include "base/loop.h"

struct listener;

typedef void listener_handler(struct listener *listener);

struct listener {
	struct watch watch;
	struct timer rest;
	listener_handler *handler;
	bool held;
};

/* The handler runs while a client waits. Fails with errno. The caller keeps the descriptor. */
MUST_CHECK int listener_start(struct listener *listener, struct loop *loop, int fd,
			      listener_handler *handler);
void listener_stop(struct listener *listener);

/* `flags` is 0 or SOCK_NONBLOCK. Returns a descriptor, or -1 with errno: EAGAIN if nobody waits. */
MUST_CHECK int listener_accept(struct listener *listener, int flags);
MUST_CHECK int listener_accept_from(struct listener *listener, int flags, void *peer,
				    socklen_t peer_size);
/* While it is held, the handler does not run. */
void listener_hold(struct listener *listener, bool held);
