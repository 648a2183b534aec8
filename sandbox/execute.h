/* Runs a command in a sandbox as if it were this process. */
#pragma once

#include "sandbox/session.h"
#include "sandbox/settings.h"

/* -i and -t; and -e, -w and -u, which a new sandbox can also keep for all its commands. */
extern const struct option_spec execute_stream_options[];
extern const struct option_spec execute_context_options[];

/*
 * What the settings leave open comes from the sandbox, and then from its image. Returns hutch's
 * exit code, and leaves a message wherever that alone would puzzle. With `timeout_ms`, the command
 * and its descendants are killed after that long.
 */
MUST_CHECK int execute(struct session *session, char *const *argv, const struct settings *settings,
		       uint64_t timeout_ms, struct error *err);

/* Who commands run as, unless they say: USER[:GROUP], or NULL for root. */
const char *execute_default_user(const json_t *spec);
/* Adds the strings of a JSON array, which may be NULL, to a list that borrows them. */
MUST_CHECK int execute_add_strings(struct option_list *list, const json_t *strings,
				   struct error *err);
