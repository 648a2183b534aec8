/* The service that has the guest report its processes, for the audit trail. */
#pragma once

#include "sandbox/keeper/keeper.h"

/* An agent that refuses is recorded as such, and its sandbox runs all the same. */
MUST_CHECK int trace_start(struct keeper *keeper, struct error *err);
/* Winds up, if the sandbox is ending. */
void trace_stop(struct keeper *keeper);

/* Waits until all that has happened in the guest is in the log. False if that takes too long. */
bool trace_settle(struct keeper *keeper);
/* The same, for the last time: from here on, the stream is expected to end. */
void trace_wind_up(struct keeper *keeper);
