/* What a command line asks for. An option that was not given leaves its field zero. */
#pragma once

#include "base/options.h"

#define SETTING(member) offsetof(struct settings, member)

/* The field of a repeatable option is a `struct option_list`. */
struct settings {
	char **operands; /* with a NULL after them */
	int operand_count;

	bool help;
	bool json;
	bool quiet;
	bool force;
	bool follow;
	uint64_t age_ms;
	const char *output;
	uint64_t count;
	uint64_t timeout_ms;

	/* A new sandbox. */
	const char *name;
	struct option_list labels;
	const char *image;
	const char *snapshot;
	uint64_t cpus;
	uint64_t memory_mib;
	uint64_t disk_mib;
	struct option_list mounts;
	struct option_list mount_rules;
	bool force_mount;
	bool cold;
	bool keep;
	bool no_process_audit;

	/* Its network. */
	struct option_list allow;
	struct option_list allow_more, allow_less;
	bool allow_none;
	struct option_list publish;

	/* A command in one. */
	struct option_list variables;
	const char *directory;
	const char *user;
	const char *entrypoint;
	bool interactive;
	bool terminal;
	bool kill_on_signal; /* which no option sets */

	/* What an MCP server grants, besides those. */
	struct option_list images;
	uint64_t sandboxes_max, snapshots_max;
	uint64_t output_max;
	uint64_t exec_timeout_ms;
};
