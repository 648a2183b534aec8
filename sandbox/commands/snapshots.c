/* hutch snapshots ls, describe, merge and rm */
#include "sandbox/commands/commands.h"
#include "sandbox/layers.h"
#include "sandbox/listing.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

static int describe(struct entry *snapshot, json_t *description, struct error *err)
{
	struct layers layers;

	if (layers_list(snapshot, &layers, err) < 0)
		return -1;

	json_auto_t *facts =
		json_pack("{s:s?, s:s?, s:I, s:I, s:i, s:o}", "sandbox",
			  record_text(snapshot->record, "sandbox"), "created",
			  record_text(snapshot->record, "created"), "memory_used_bytes",
			  (json_int_t)entry_file_bytes(snapshot, MEMORY_FILE), "disk_used_bytes",
			  (json_int_t)layers_bytes(snapshot, &layers), "layers", (int)layers.count,
			  "path", record_any_text(snapshot->path));

	if (json_object_update(description, facts) < 0 ||
	    json_object_update_missing(description, sandbox_spec(snapshot)) < 0)
		return error_set(err, "cannot describe snapshot '%s'", snapshot->name);
	return 0;
}

static const struct column columns[] = {
	{ "MEMORY", "memory_used_bytes", 7, COLUMN_BYTES },
	{ "WRITTEN", "disk_used_bytes", 7, COLUMN_BYTES },
	{ "LAYERS", "layers", 6 },
	{ "CREATED", "created", 20 },
	{ "SANDBOX", "sandbox" },
	{ 0 },
};

static const struct listing listing = { ENTRY_SNAPSHOT, columns, describe };

static int ls(const struct settings *settings, struct error *err)
{
	return listing_print(&listing, settings, err);
}

static int describe_one(const struct settings *settings, struct error *err)
{
	return listing_print_one(&listing, settings->operands[0], err);
}

/* In a draft that takes the snapshot's place, since others may be reading that. */
static int merge_one(const char *name, const struct settings *settings, struct error *err)
{
	AUTO_ENTRY struct entry snapshot = { 0 };
	AUTO_ENTRY struct entry draft = { 0 };
	struct layers layers;

	if (entry_open(&snapshot, ENTRY_SNAPSHOT, name, err) < 0 ||
	    entry_draft(&draft, ENTRY_SNAPSHOT, err) < 0 ||
	    entry_share(&snapshot, IMAGE_FILE, &draft, err) < 0 ||
	    sandbox_share_snapshot(&snapshot, &draft, err) < 0 ||
	    layers_list(&draft, &layers, err) < 0 ||
	    layers_merge(&draft, &layers, layers.count, err) < 0)
		return -1;
	json_decref(draft.record);
	draft.record = json_incref(snapshot.record);
	return entry_supersede(&draft, &snapshot, err);
}

static int remove_one(const char *name, const struct settings *settings, struct error *err)
{
	AUTO_ENTRY struct entry snapshot = { 0 };

	if (entry_find(&snapshot, ENTRY_SNAPSHOT, name, err) < 0)
		return settings->force && err->code == ENOENT ? 0 : -1;
	return entry_remove(&snapshot, err);
}

#define ON_EACH_SNAPSHOT .operands = "SNAPSHOT...", .operands_min = 1, .operands_max = ANY_NUMBER

const struct command command_snapshots_ls = {
	.name = "snapshots ls",
	.summary = "List snapshots",
	.examples = "hutch snapshots ls --json\n",
	.options = { listing_options },
	.run = ls,
};

const struct command command_snapshots_describe = {
	.name = "snapshots describe",
	.operands = "SNAPSHOT",
	.summary = "Print all that is known of a snapshot, as JSON",
	.examples = "hutch snapshots describe ready\n",
	.operands_min = 1,
	.operands_max = 1,
	.options = { listing_one_options },
	.run = describe_one,
};

const struct command command_snapshots_merge = {
	.name = "snapshots merge",
	.summary = "Make one layer of each snapshot's disk",
	.details =
		"That frees what was overwritten or deleted, once nothing else uses the old layers.",
	.examples = "hutch snapshots merge ready\n",
	ON_EACH_SNAPSHOT,
	.each = merge_one,
};

const struct command command_snapshots_rm = {
	.name = "snapshots rm",
	.summary = "Remove snapshots; what was made from them stays whole",
	.examples = "hutch snapshots rm ready\n",
	ON_EACH_SNAPSHOT,
	.options = { command_force_options },
	.each = remove_one,
};
