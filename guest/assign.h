/* Gives a guest, booted or restored, what is its own: a name, randomness and the time. */
#pragma once

#include "guest/request.h"

/* Opens the random device, while it is sure to be there. */
void assign_prepare(void);

/* AGENT_ASSIGN. */
request_server assign_serve;
