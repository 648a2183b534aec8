/* What the operator's flags allow a server's client. No call changes it. */
#pragma once

#include <jansson.h>

#include "sandbox/settings.h"

/* Each of a server's sandboxes has this label, with the server's process id as its value. */
#define MCP_LABEL "mcp"

struct grant {
	struct settings settings; /* with the defaults of the server's own options filled in */
	json_t *spec;		  /* the allow-list and the mounts, as they were at the start */
	char owner[16];		  /* the value of MCP_LABEL */
};

/* The options that only a server has. */
extern const struct option_spec grant_options[];

/* Finds what mistakes it can without starting anything. It borrows from the settings. */
MUST_CHECK int grant_init(struct grant *grant, const struct settings *settings, struct error *err);
void grant_free(struct grant *grant);
/* For the client, so without the host's paths. */
MUST_CHECK json_t *grant_describe(const struct grant *grant);
