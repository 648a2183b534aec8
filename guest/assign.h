/* Gives a guest, booted or restored, what is its own: a name, randomness and the time. */
#pragma once

#include "guest/request.h"

/* Opens the random device, while it is sure to be there. */
void assign_prepare(void);

/* Whether it puts the name into that file; and what it would now make of the file's `old` text. */
bool assign_writes(const char *path);
void assign_compose(const char *path, const char *old, struct buf *contents);

/* AGENT_ASSIGN. */
request_server assign_serve;
