#include "sandbox/mcp/grant.h"

#include "base/cleanup.h"
#include "base/formats/json_text.h"
#include "base/text.h"
#include "sandbox/mounts.h"
#include "sandbox/network.h"
#include "sandbox/record.h"
#include "sandbox/units.h"

#define HOLDINGS_DEFAULT 8
/* Each takes up to four of the server's descriptors, of which it may have only 1,024. */
#define HOLDINGS_MAX 100
#define EXEC_TIMEOUT_DEFAULT_MS 600000
#define OUTPUT_DEFAULT (32 * KIB)
#define OUTPUT_MIN 16
#define OUTPUT_MAX MIB

static int set_holdings(void *field, const char *value, struct error *err)
{
	return units_count(field, value, HOLDINGS_MAX, err);
}

static int set_output(void *field, const char *value, struct error *err)
{
	if (!text_to_u64(value, OUTPUT_MAX, field) || *(uint64_t *)field < OUTPUT_MIN)
		return error_set(err, "'%s' is not a number of bytes from %d to %d", value,
				 OUTPUT_MIN, (int)OUTPUT_MAX);
	return 0;
}

const struct option_spec grant_options[] = {
	{ "image", "IMAGE", option_list, SETTING(images),
	  "Offer an image; the first is the default (default: a small one)", OPTION_REPEATABLE },
	{ "allow", "HOST[:PORT]", network_add_rule, SETTING(allow),
	  "Let sandboxes reach a host, *.DOMAIN or CIDR (default: none)", OPTION_REPEATABLE },
	{ "max-sandboxes", "N", set_holdings, SETTING(sandboxes_max),
	  "How many at once (default: 8)" },
	{ "max-snapshots", "N", set_holdings, SETTING(snapshots_max),
	  "How many at once (default: 8)" },
	{ "max-output", "BYTES", set_output, SETTING(output_max),
	  "What a call returns of a stream or a file (default: 32768)" },
	{ "exec-timeout", "TIME", units_time_ms, SETTING(exec_timeout_ms),
	  "Kill a command after this long (default: 10m)" },
	{ "timeout", "TIME", units_time_ms, SETTING(timeout_ms),
	  "Destroy a sandbox after this long" },
	{ 0 },
};

int grant_init(struct grant *grant, const struct settings *settings, struct error *err)
{
	struct settings *own = &grant->settings;

	*grant = (struct grant){ *settings, json_object() };
	own->sandboxes_max = own->sandboxes_max ?: HOLDINGS_DEFAULT;
	own->snapshots_max = own->snapshots_max ?: HOLDINGS_DEFAULT;
	own->output_max = own->output_max ?: OUTPUT_DEFAULT;
	own->exec_timeout_ms = own->exec_timeout_ms ?: EXEC_TIMEOUT_DEFAULT_MS;
	text_format(grant->owner, sizeof(grant->owner), "%d", getpid());
	if (network_apply_settings(grant->spec, settings, err) < 0)
		return -1;
	return mounts_apply_settings(grant->spec, settings, err);
}

void grant_free(struct grant *grant)
{
	json_decref(take_pointer(&grant->spec));
}

json_t *grant_describe(const struct grant *grant)
{
	const struct settings *settings = &grant->settings;
	json_t *images = json_array(), *mounts = json_array();
	const json_t *mount;
	size_t i;

	for (i = 0; i < settings->images.count; i++)
		json_array_append_new(images, json_from_text(settings->images.items[i]));
	json_array_foreach(json_object_get(grant->spec, "mounts"), i, mount)
		json_array_append_new(mounts,
				      json_pack("{s:s, s:b}", "path", record_text(mount, "guest"),
						"read_only", record_flag(mount, "read_only")));
	return json_pack("{s:o, s:O, s:o, s:I, s:I, s:I, s:I}", "images", images, "hosts",
			 json_object_get(grant->spec, "allow"), "mounts", mounts, "sandboxes",
			 (json_int_t)settings->sandboxes_max, "snapshots",
			 (json_int_t)settings->snapshots_max, "output_bytes",
			 (json_int_t)settings->output_max, "timeout_seconds",
			 (json_int_t)(settings->exec_timeout_ms / 1000));
}
