/* Reports every process to the host, and never waits for it. */
#pragma once

#include "guest/request.h"

/* Starts to collect, in the kernel alone. A failure comes up again when the host asks. */
void trace_prepare(struct loop *loop);

/* AGENT_TRACE. */
request_server trace_serve;

/* Sends what can be sent at once, for a guest that is about to stop. */
void trace_flush(void);
