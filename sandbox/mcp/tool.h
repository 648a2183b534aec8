/* What a tool is, and what it has to work with. calls.c lists them. */
#pragma once

#include "sandbox/mcp/grant.h"
#include "sandbox/mcp/parameters.h"
#include "sandbox/mcp/worker.h"
#include "sandbox/session.h"

enum holding {
	HOLDS_NOTHING,
	HOLDS_SANDBOX,
	HOLDS_SNAPSHOT,
};

/* One call, as its worker sees it. */
struct task {
	const struct grant *grant;
	json_t *arguments; /* they fit the parameters, and name only what this server has made */
	char name[32];	   /* for what it makes */
	/* The draft to fill, or the one that the arguments name. A snapshot is never published. */
	struct entry snapshot;

	struct session made; /* a transient sandbox, which lasts as long as the worker */
	json_t *result;	     /* an object for the worker to fill */
};

enum tool_effect {
	TOOL_READS,
	TOOL_ADDS,
	TOOL_CHANGES,
};

struct tool {
	const char *name;
	const char *description;
	const struct parameter *parameters;
	enum tool_effect effect;
	enum holding makes;
	bool keeps_only_start; /* of its standard output, where others keep both ends */

	/* In the server, before a worker is started; may be NULL. */
	int (*check)(const struct grant *grant, const json_t *arguments, struct error *err);
	/* In the worker. */
	int (*work)(struct task *task, struct error *err);
	/* In the server, after a worker's success: completes the result. May be NULL. */
	int (*finish)(const struct task *task, const struct worker *worker, json_t *result,
		      struct error *err);
};

#define SANDBOX_PARAMETER                                                           \
	{                                                                           \
		"sandbox", PARAMETER_TEXT, "The name that create or fork returned", \
			.is_required = true                                         \
	}

extern const struct tool tool_create, tool_fork, tool_snapshot;
extern const struct tool tool_exec, tool_read_file, tool_write_file;

/* Connects to the sandbox that the arguments name. */
MUST_CHECK int task_open_sandbox(const struct task *task, struct session *session,
				 struct error *err);
/* The whole life of a worker: does the work, reports, and holds what it has made until told. */
void task_run(struct task *task, const struct tool *tool);
