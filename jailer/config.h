/* The jailer's command line, checked as far as can be done without changing anything. */
#pragma once

#include <stdio.h>

#include "jailer/cgroup.h"
#include "jailer/confine.h"

struct config_binds {
	struct confine_bind *items;
	size_t count;
};

struct config_limit {
	bool given;
	uint64_t value;
};

struct config_limits {
	struct config_limit file_size;
	struct config_limit open_files;
};

/* Its memory is never freed: the process goes on to execute the monitor. */
struct config {
	bool help;
	bool version;

	const char *id;
	const char *exec_file; /* absolute, with no symbolic link */
	const char *name;      /* the last part of exec_file */
	const char *base_dir;
	const char *netns;
	uid_t uid;
	gid_t gid;
	pid_t parent; /* to die with, or 0 */
	bool rootless;
	bool new_net_ns;
	bool new_pid_ns;
	bool daemonize;
	bool share_exec_file;
	struct config_binds binds;
	struct config_limits limits;
	struct cgroup_config cgroup;
	char *const *arguments; /* for the monitor */
	size_t argument_count;
};

/* If `help` or `version` is set afterwards, nothing else is. */
MUST_CHECK int config_parse(struct config *config, int argc, char *const argv[], struct error *err);
void config_print_help(FILE *out);

/* Puts a bind at that place in the order. The strings must last. */
MUST_CHECK int config_insert_bind(struct config_binds *binds, size_t index,
				  struct confine_bind bind, struct error *err);
