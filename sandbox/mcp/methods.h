/* The methods of the Model Context Protocol that a server with only tools has. */
#pragma once

#include "sandbox/mcp/calls.h"

/* Acts on any message that rpc_read() gives. Answers go where those of the calls do. */
void methods_serve(struct calls *calls, const struct rpc_message *message);
