/*
 * A channel for a process that has nothing else to do: each call waits. It holds a few frames at
 * most, however much passes through. When the peer has gone, the error's code is ECONNRESET.
 */
#pragma once

#include "base/formats/channel.h"

struct wire {
	struct loop loop;
	struct channel channel;
	uint64_t patience_ms;
	struct frame frame; /* the last that was received, until the next; or all zeroes */
};

/*
 * A call fails if no byte moves for `patience_ms`; 0 is for ever. The caller keeps the descriptor,
 * which is non-blocking from here on. SIGPIPE is left blocked.
 */
MUST_CHECK int wire_open(struct wire *wire, int fd, uint64_t patience_ms, struct error *err);
void wire_close(struct wire *wire);

/* Sends what is queued, and waits for the next frame, which it leaves in `wire->frame`. */
MUST_CHECK int wire_receive(struct wire *wire, struct error *err);
/* Whether wire_receive() would return a frame that has come already. */
bool wire_has_frame(struct wire *wire);

/* Queues a frame, and waits only if much is queued. */
MUST_CHECK int wire_send(struct wire *wire, uint32_t type, const void *payload, size_t length,
			 struct error *err);
MUST_CHECK int wire_flush(struct wire *wire, struct error *err);
