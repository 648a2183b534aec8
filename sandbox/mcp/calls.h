/*
 * The calls of tools that are under way, and the sandboxes and snapshots that earlier ones made.
 * The two are one list: the worker that makes a thing stays to hold it, and the thing goes when
 * that worker ends. So nothing outlives the server, and a name that is not in the list is refused.
 */
#pragma once

#include "sandbox/mcp/rpc.h"
#include "sandbox/mcp/tool.h"

struct calls {
	const struct grant *grant;
	struct loop *loop;
	struct buf *out; /* takes the answers */
	TAILQ_HEAD(, call) list;
};

/* For tools/list. */
MUST_CHECK json_t *calls_describe_tools(void);

/* For tools/call. It is answered at once, or later from the loop. */
void calls_begin(struct calls *calls, const struct rpc_caller *caller, json_t *params);
/* Ends its command, or undoes what it was making. It gets no answer. Any id may be given. */
void calls_cancel(struct calls *calls, const json_t *id);
/* Cancels all, and removes all. That is done when the list is empty. */
void calls_end(struct calls *calls);
