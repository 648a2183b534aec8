/* The guest's end of vsock, whose other end is always the host. */
#pragma once

#include "base/error.h"
#include "base/listener.h"

/*
 * Returns a descriptor, or -1 with errno. `flags` is 0 or SOCK_NONBLOCK, with which it may still be
 * connecting. `window` is how many bytes the host may send ahead, or 0 for Linux's default.
 */
MUST_CHECK int host_link_dial(uint32_t port, int flags, uint64_t window);

MUST_CHECK int host_link_listen(struct listener *listener, struct loop *loop, uint32_t port,
				listener_handler *handler, struct error *err);
/* As listener_accept(), but it also gives -1 for a peer that is not the host. */
MUST_CHECK int host_link_accept(struct listener *listener, int flags);
