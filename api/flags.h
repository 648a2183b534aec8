/* hutch-vmm's command line, which is Firecracker's. */
#pragma once

#include "base/error.h"

struct flags {
	bool help;
	bool version;
	bool snapshot_version;
	const char *describe_snapshot;
	const char *id;
	const char *api_socket;
	const char *config_file;
	bool no_api;
	bool no_seccomp;
	bool boot_timer;
	uint64_t payload_max;
	const char *metadata_file;
	uint64_t metadata_max;

	const char *log_path;
	const char *log_level;
	const char *log_module;
	bool show_level;
	bool show_log_origin;
	const char *metrics_path;

	/* From the jailer. */
	uint64_t start_time_us;
	uint64_t start_time_cpu_us;
	uint64_t parent_cpu_time_us;
};

/* Sets every field. Strings that are not given and have no default are NULL. */
MUST_CHECK int flags_parse(struct flags *flags, int argc, char *argv[], struct error *err);
void flags_print_help(void);
