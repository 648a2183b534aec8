#include "api/flags.h"

#include <assert.h>

#include "base/log.h"
#include "base/options.h"
#include "base/text.h"

#define PAYLOAD_MAX_DEFAULT 51200

static_assert(OPTION_ID_MAX < MEMBER_SIZE(struct log_settings, instance_id), "the log has the id");

static int option_nonempty(void *field, const char *value, struct error *err)
{
	return *value ? option_string(field, value, err) : error_set(err, "the path is empty");
}

static int option_unbuilt(void *field, const char *value, struct error *err)
{
	return error_set(err, "this option is not supported yet");
}

#define NOT_GIVEN UINT64_MAX
#define FLAG(member) offsetof(struct flags, member)
#define UNBUILT option_unbuilt, 0, "Not supported yet"

static const struct option_spec options[] = {
	{ "api-sock", "PATH", option_nonempty, FLAG(api_socket),
	  "The API's socket (/run/firecracker.socket)" },
	{ "id", "ID", option_id, FLAG(id), "The microVM's name (anonymous-instance)" },
	{ "config-file", "PATH", option_nonempty, FLAG(config_file),
	  "Boot at once, as this JSON file says" },
	{ "no-api", NULL, option_switch, FLAG(no_api), "Have no socket; needs --config-file" },
	{ "no-seccomp", NULL, option_switch, FLAG(no_seccomp), "Install no system call filters" },
	{ "boot-timer", NULL, option_switch, FLAG(boot_timer),
	  "Log when the guest says that it has booted" },
	{ "http-api-max-payload-size", "BYTES", option_u64, FLAG(payload_max),
	  "The largest request body (51200)" },
	{ "metadata", "PATH", option_nonempty, FLAG(metadata_file),
	  "A JSON file for the metadata service to start with" },
	{ "mmds-size-limit", "BYTES", option_u64, FLAG(metadata_max),
	  "The largest metadata (as for a request body)" },
	{ "log-path", "PATH", option_nonempty, FLAG(log_path),
	  "A file or FIFO for the log (standard output)" },
	{ "level", "LEVEL", option_string, FLAG(log_level),
	  "Off, Error, Warn, Info, Debug or Trace (Info)" },
	{ "module", "PREFIX", option_string, FLAG(log_module),
	  "Log only from these source files, as devices/" },
	{ "show-level", NULL, option_switch, FLAG(show_level), "Log each line's level" },
	{ "show-log-origin", NULL, option_switch, FLAG(show_log_origin),
	  "Log each line's place in the source" },
	{ "metrics-path", "PATH", option_nonempty, FLAG(metrics_path),
	  "A file or FIFO for the metrics" },
	{ "start-time-us", "N", option_u64, FLAG(start_time_us), "Set by the jailer" },
	{ "start-time-cpu-us", "N", option_u64, FLAG(start_time_cpu_us), "Set by the jailer" },
	{ "parent-cpu-time-us", "N", option_u64, FLAG(parent_cpu_time_us), "Set by the jailer" },
	{ "snapshot-version", NULL, option_switch, FLAG(snapshot_version),
	  "Print the format version of new snapshots" },
	{ "describe-snapshot", "PATH", option_nonempty, FLAG(describe_snapshot),
	  "Check a state file, and print its format version" },
	{ "help", NULL, option_switch, FLAG(help), "Print this", OPTION_OVERRIDES, 'h' },
	{ "version", NULL, option_switch, FLAG(version), "Print the version", OPTION_OVERRIDES },
	{ "enable-pci", NULL, UNBUILT },
	{ "seccomp-filter", "PATH", UNBUILT },
	{ 0 },
};

int flags_parse(struct flags *flags, int argc, char *argv[], struct error *err)
{
	*flags = (struct flags){
		.id = "anonymous-instance",
		.api_socket = "/run/firecracker.socket",
		.payload_max = PAYLOAD_MAX_DEFAULT,
		.metadata_max = NOT_GIVEN,
	};

	int rest = options_parse(options, argc, argv, flags, err);

	if (rest < 0)
		return -1;
	if (rest < argc)
		return error_set(err, "unexpected argument '%s'", argv[rest]);
	if (flags->no_api && !flags->config_file)
		return error_set(err, "--no-api needs --config-file");
	if (flags->metadata_max == NOT_GIVEN)
		flags->metadata_max = flags->payload_max;
	return 0;
}

void flags_print_help(void)
{
	puts("Usage: hutch-vmm [OPTIONS]\n\n"
	     "Runs one microVM, which is set up through Firecracker's REST API or a config file.\n");
	options_print_help(options, stdout);
}
