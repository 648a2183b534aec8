/* hutch ls and hutch inspect */
#include "base/text.h"
#include "sandbox/audit/log.h"
#include "sandbox/commands/commands.h"
#include "sandbox/layers.h"
#include "sandbox/listing.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

static const struct option_spec ls_options[] = {
	{ "label", "KEY[=VALUE]", option_list, SETTING(labels), "Only those with this label",
	  OPTION_REPEATABLE },
	{ 0 },
};

static json_t *pid_or_null(pid_t pid)
{
	return pid > 0 ? json_integer(pid) : json_null();
}

static int describe(struct entry *sandbox, json_t *description, struct error *err)
{
	const char *state = sandbox_state(sandbox);
	bool is_stopped = text_equal(state, "stopped");
	const char *stop_reason = is_stopped ? sandbox_stop_reason(sandbox) : NULL;
	const json_t *record = sandbox->record, *origin = json_object_get(record, "origin");
	char audit_id[AUDIT_ID_SIZE];
	struct layers layers;

	if (layers_list(sandbox, &layers, err) < 0)
		return -1;

	json_auto_t *facts = json_pack(
		"{s:s, s:s?, s:s?, s:s?, s:s?, s:I, s:i, s:o, s:o, s:o}", "state", state,
		"stop_reason", stop_reason, "created", record_text(record, "created"), "parent",
		record_text(origin, "parent"), "snapshot", record_text(origin, "snapshot"),
		"disk_used_bytes", (json_int_t)layers_bytes(sandbox, &layers), "layers",
		(int)layers.count, "keeper_pid",
		pid_or_null(is_stopped ? 0 : sandbox_keeper(sandbox)), "monitor_pid",
		pid_or_null(is_stopped ? 0 : (pid_t)record_number(record, "monitor_pid")), "path",
		record_any_text(sandbox->path));

	audit_get_id(sandbox, audit_id);
	if (json_object_update(description, facts) < 0 ||
	    json_object_set_new(description, "audit", json_string(audit_id)) < 0 ||
	    json_object_update_missing(description, sandbox_spec(sandbox)) < 0)
		return error_set(err, "cannot describe sandbox '%s'", sandbox->name);
	return 0;
}

static const struct column columns[] = {
	{ "STATE", "state", 8 },
	{ "CPUS", "cpus", 4 },
	{ "MEMORY", "memory_mib", 6, COLUMN_MIB },
	{ "WRITTEN", "disk_used_bytes", 7, COLUMN_BYTES },
	{ "CREATED", "created", 20 },
	{ "IMAGE", "image" },
	{ 0 },
};

static const struct listing listing = { ENTRY_SANDBOX, columns, describe };

static int ls(const struct settings *settings, struct error *err)
{
	return listing_print(&listing, settings, err);
}

static int inspect(const struct settings *settings, struct error *err)
{
	return listing_print_one(&listing, settings->operands[0], err);
}

const struct command command_ls = {
	.name = "ls",
	.summary = "List sandboxes",
	.examples = "hutch ls\nhutch ls --json --label job=42\n",
	.options = { listing_options, ls_options },
	.run = ls,
};

const struct command command_inspect = {
	.name = "inspect",
	.operands = "NAME",
	.summary = "Print all that is known of a sandbox, as JSON",
	.examples = "hutch inspect base\n",
	.operands_min = 1,
	.operands_max = 1,
	.options = { listing_one_options },
	.run = inspect,
};
