/* A Model Context Protocol server on this process's standard streams. docs/mcp.md describes it. */
#pragma once

#include "sandbox/mcp/grant.h"

/*
 * Serves until the input ends, the output's reader leaves or a signal comes, and then until all
 * that it has made is gone. Returns hutch's exit code, or -1.
 */
MUST_CHECK int server_run(const struct grant *grant, struct error *err);
