/* The keeper's own requests to the guest's agent. They wait as monitor.h says. */
#pragma once

#include "base/buf.h"
#include "guest/protocol.h"
#include "sandbox/keeper/machine.h"

/* Returns a connection on which the agent's HELLO comes next. The caller sets the timeout. */
MUST_CHECK int agent_dial(struct machine *machine, struct error *err);
/* Dials only to see that it answers, and keeps the connection for the next dial. */
MUST_CHECK int agent_await(struct machine *machine, struct error *err);
/* Makes a request of one frame, and waits for EXITED or FAILED. The caller sets the timeout. */
MUST_CHECK int agent_call(struct machine *machine, enum agent_frame type, const struct buf *payload,
			  struct error *err);

/* Gives the guest a host name, the time, and randomness that no clone shares. */
MUST_CHECK int agent_assign(struct machine *machine, const char *name, struct error *err);
/* Whether the guest has shut down in time. */
bool agent_shut_down(struct machine *machine, uint64_t timeout_ms);
