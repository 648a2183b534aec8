/* A stream to a port of the guest's vsock, for a caller that is not to wait as agent.h does. */
#pragma once

#include "sandbox/keeper/machine.h"

enum dial_answer {
	DIAL_PENDING,
	DIAL_ACCEPTED,
	DIAL_REFUSED,
};

/* Asks the monitor for one, with the first few bytes for the guest. Returns a socket, or -1. */
MUST_CHECK int dial_begin(const struct machine *machine, uint32_t port, const void *first_bytes,
			  size_t length);
/* Call it whenever that socket is readable. Once it is accepted, the guest's bytes come next. */
MUST_CHECK enum dial_answer dial_take_answer(int fd);
