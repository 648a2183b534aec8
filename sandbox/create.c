#include "sandbox/create.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/fd.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/blank_disk.h"
#include "sandbox/cache.h"
#include "sandbox/host.h"
#include "sandbox/image/image.h"
#include "sandbox/mounts.h"
#include "sandbox/network.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"
#include "sandbox/units.h"

#define CPUS_MAX 32
#define MEMORY_DEFAULT_MIB 512
/* With much less, the kernel dies before it has a console to say so on. */
#define MEMORY_MIN_MIB 48
#define MEMORY_MAX_MIB (4 * MIB) /* the monitor's */
#define DISK_DEFAULT_MIB 10240
/* Any less has no room for a journal. */
#define DISK_MIN_MIB 16
#define DISK_MAX_MIB (LAYER_DISK_SIZE_MAX / MIB)
#define STEM_MAX 40

static int set_name(void *field, const char *value, struct error *err)
{
	return store_check_name(ENTRY_SANDBOX, value, err) < 0 ? -1 :
								 option_string(field, value, err);
}

static int add_label(void *field, const char *value, struct error *err)
{
	if (!*value || *value == '=')
		return error_set(err, "'%s' has no key", value);
	return option_list(field, value, err);
}

static int set_cpus(void *field, const char *value, struct error *err)
{
	return units_count(field, value, CPUS_MAX, err);
}

static int set_memory(void *field, const char *value, struct error *err)
{
	if (units_size_mib(field, value, err) < 0)
		return -1;
	if (*(uint64_t *)field < MEMORY_MIN_MIB)
		return error_set(err, "%s is too little: a guest needs %dM to boot", value,
				 MEMORY_MIN_MIB);
	if (*(uint64_t *)field > MEMORY_MAX_MIB)
		return error_set(err, "%s is too much: a guest can have at most %" PRIu64 "T",
				 value, MEMORY_MAX_MIB / MIB);
	return 0;
}

static int set_disk(void *field, const char *value, struct error *err)
{
	if (units_size_mib(field, value, err) < 0)
		return -1;
	if (*(uint64_t *)field < DISK_MIN_MIB || *(uint64_t *)field > DISK_MAX_MIB)
		return error_set(err, "%s is not a size from %dM to %" PRIu64 "T", value,
				 DISK_MIN_MIB, DISK_MAX_MIB / MIB);
	return 0;
}

const struct option_spec create_source_options[] = {
	{ "image", "IMAGE", option_string, SETTING(image),
	  "An image's name, or a registry reference (default: a small one)" },
	{ "snapshot", "SNAPSHOT", option_string, SETTING(snapshot), "Go on from a snapshot" },
	{ 0 },
};

const struct option_spec create_machine_options[] = {
	{ "cpus", "N", set_cpus, SETTING(cpus), "Processors, up to 32 (default: 1)" },
	{ "memory", "SIZE", set_memory, SETTING(memory_mib), "Memory (default: 512M)" },
	{ "disk", "SIZE", set_disk, SETTING(disk_mib), "Room for changes (default: 10G)" },
	{ "cold", NULL, option_switch, SETTING(cold),
	  "Boot, even if a snapshot could be restored" },
	{ 0 },
};

const struct option_spec create_own_options[] = {
	{ "name", "NAME", set_name, SETTING(name), "Its name and host name (default: random)" },
	{ "label", "KEY=VALUE", add_label, SETTING(labels), "A label to find it by",
	  OPTION_REPEATABLE },
	{ "timeout", "TIME", units_time_ms, SETTING(timeout_ms), "End it after this long" },
	{ "no-process-audit", NULL, option_switch, SETTING(no_process_audit),
	  "Leave the guest's processes out of the audit log" },
	{ 0 },
};

static json_t *spec_of(struct creation *creation)
{
	return sandbox_spec(&creation->draft);
}

static int set_number(json_t *spec, const char *key, uint64_t value, struct error *err)
{
	return value ? record_set(spec, key, json_integer((json_int_t)MIN(value, INT64_MAX)), err) :
		       0;
}

/* Lays what the settings give over the spec. */
static int apply_settings(json_t *spec, const struct settings *settings, struct error *err)
{
	for (size_t i = 0; i < settings->labels.count; i++) {
		const char *label = settings->labels.items[i], *equals = strchrnul(label, '=');

		if (record_set(json_object_get(spec, "labels"),
			       strndupa(label, (size_t)(equals - label)),
			       json_string(equals + !!*equals), err) < 0)
			return error_prefix(err, "--label");
	}
	if (settings->no_process_audit && record_set(spec, SANDBOX_UNTRACED, json_true(), err) < 0)
		return -1;
	if (network_apply_settings(spec, settings, err) < 0 ||
	    set_number(spec, "cpus", settings->cpus, err) < 0 ||
	    set_number(spec, "memory_mib", settings->memory_mib, err) < 0 ||
	    set_number(spec, "disk_mib", settings->disk_mib, err) < 0 ||
	    mounts_apply_settings(spec, settings, err) < 0)
		return -1;
	return set_number(spec, "timeout_ms", settings->timeout_ms, err);
}

/* Takes over the spec. */
static int begin(struct creation *creation, json_t *spec, const struct entry *image,
		 const struct settings *settings, struct error *err)
{
	json_auto_t *owned = spec;

	if (entry_draft(&creation->draft, ENTRY_SANDBOX, err) < 0 ||
	    record_set(creation->draft.record, "spec", json_incref(owned), err) < 0 ||
	    apply_settings(owned, settings, err) < 0)
		return -1;
	return entry_share(image, IMAGE_FILE, &creation->draft, err);
}

/* A sandbox keeps the image that it was made with, also when hutch is upgraded. */
static int copy_default_image(struct entry *draft, const json_t *inputs, struct error *err)
{
	struct installation installation;
	uint64_t id;

	random_fill(&id, sizeof(id));
	if (paths_find_installation(&installation, err) < 0)
		return -1;
	if (file_copy(AT_FDCWD, installation.root_image, draft->fd, IMAGE_FILE) < 0)
		return error_errno(err, "cannot copy %s", installation.root_image);
	if (entry_seal(draft, IMAGE_FILE, err) < 0)
		return -1;
	return record_set(draft->record, "id", json_sprintf("%016" PRIx64, id), err);
}

static int open_default_image(struct entry *image, struct error *err)
{
	struct installation installation;

	if (paths_find_installation(&installation, err) < 0)
		return -1;

	json_auto_t *inputs = json_pack("{s:s, s:o}", "what", "image", "file",
					cache_identify(installation.root_image));

	return cache_obtain(image, inputs, copy_default_image, err);
}

static int prepare_from_image(struct creation *creation, const struct settings *settings,
			      struct error *err)
{
	AUTO_ENTRY struct entry image = { 0 };

	if ((settings->image ? image_open(&image, settings->image, err) :
			       open_default_image(&image, err)) < 0)
		return -1;

	json_t *spec = json_pack("{s:s?, s:O, s:O*, s:i, s:i, s:i, s:{}}", "image",
				 settings->image ? image.name : NULL, "image_id",
				 json_object_get(image.record, "id"), "config",
				 json_object_get(image.record, "config"), "cpus", 1, "memory_mib",
				 MEMORY_DEFAULT_MIB, "disk_mib", DISK_DEFAULT_MIB, "labels");

	if (begin(creation, spec, &image, settings, err) < 0)
		return -1;
	creation->start = settings->cold ? KEEPER_BOOT : KEEPER_WARM;
	if (!settings->cold)
		return 0;
	return blank_disk_add(&creation->draft, sandbox_number(&creation->draft, "disk_mib"), err);
}

static int check_size(const json_t *spec, const struct settings *settings, struct error *err)
{
	const struct {
		const char *option, *key;
		uint64_t asked;
		bool can_change;
	} sizes[] = {
		{ "cpus", "cpus", settings->cpus, settings->cold },
		{ "memory", "memory_mib", settings->memory_mib, settings->cold },
		{ "disk", "disk_mib", settings->disk_mib, false },
	};

	ARRAY_FOR_EACH(size, sizes)
		if (size->asked && size->asked != record_number(spec, size->key) &&
		    !size->can_change)
			return error_set(
				err,
				"--%s differs from the snapshot's: leave it out, or for --cpus and "
				"--memory boot its disk anew with --cold",
				size->option);
	return 0;
}

int create_prepare_clone(struct creation *creation, const struct entry *snapshot,
			 const struct settings *settings, struct error *err)
{
	const json_t *spec = sandbox_spec(snapshot);

	creation->start = settings->cold ? KEEPER_BOOT : KEEPER_RESTORE;
	if (check_size(spec, settings, err) < 0 ||
	    begin(creation, json_deep_copy(spec), snapshot, settings, err) < 0)
		return -1;

	json_t *origin =
		json_pack("{s:O?, s:s?}", "parent", json_object_get(snapshot->record, "sandbox"),
			  "snapshot", snapshot->name[0] ? snapshot->name : NULL);

	if (record_set(creation->draft.record, "origin", origin, err) < 0)
		return -1;
	return sandbox_share_snapshot(snapshot, &creation->draft, err);
}

int create_prepare(struct creation *creation, const struct settings *settings, struct error *err)
{
	AUTO_ENTRY struct entry snapshot = { 0 };

	if (settings->image && settings->snapshot)
		return error_set(err,
				 "a snapshot has its image: give --image or --snapshot, not both");
	if (mounts_check_settings(settings, err) < 0 || host_require_needs(err) < 0)
		return -1;
	if (!settings->snapshot)
		return prepare_from_image(creation, settings, err);
	if (entry_open(&snapshot, ENTRY_SNAPSHOT, settings->snapshot, err) < 0)
		return -1;
	return create_prepare_clone(creation, &snapshot, settings, err);
}

int create_keep_context(struct creation *creation, const struct settings *settings,
			struct error *err)
{
	json_t *spec = spec_of(creation);
	json_t *variables = json_incref(json_object_get(spec, "env")) ?: json_array();

	if (record_set(spec, "env", variables, err) < 0)
		return -1;
	for (size_t i = 0; i < settings->variables.count; i++)
		if (json_array_append_new(variables, json_string(settings->variables.items[i])) < 0)
			return error_set(err,
					 "--env: a sandbox can keep only a variable that is UTF-8, "
					 "or memory is short");
	if (settings->directory &&
	    record_set(spec, "workdir", json_string(settings->directory), err) < 0)
		return -1;
	return settings->user ? record_set(spec, "user", json_string(settings->user), err) : 0;
}

int create_launch(struct creation *creation, const char *name, const char *stem, bool is_transient,
		  struct session *session, struct error *err)
{
	char random_name[NAME_MAX];
	const struct keeper_plan plan = { name ?: random_name, creation->start, is_transient };
	uint32_t number;

	random_fill(&number, sizeof(number));
	text_format(random_name, sizeof(random_name), "%.*s-%08" PRIx32, STEM_MAX, stem, number);
	if (audit_assign_id(&creation->draft, plan.name, err) < 0)
		return -1;
	return session_launch(session, &creation->draft, &plan, err);
}

void create_abandon(struct creation *creation)
{
	entry_close(&creation->draft);
}
