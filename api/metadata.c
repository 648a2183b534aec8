#include "api/metadata.h"

#include "vmm/spec_mmds.h"

/* clang-format off */
static const struct choice versions[] = { { "V1", MMDS_V1 }, { "V2", MMDS_V2 }, { 0 } };

static const struct field interface_id = {
	"", FIELD_STRING, STORED(struct spec_mmds_interface, id), FIELD_REQUIRED, .min = 1
};

static const struct field config_schema[] = {
	{ "version", FIELD_CHOICE, STORED(struct spec_mmds, service.version), FIELD_NOT_NULL,
	  .choices = versions },
	{ "network_interfaces", FIELD_ARRAY, STORED(struct spec_mmds, interfaces), FIELD_REQUIRED,
	  COUNTED(struct spec_mmds, interface_count), .min = 1, .fields = &interface_id },
	{ "ipv4_address", FIELD_IPV4, STORED(struct spec_mmds, service.address),
	  .initial = MMDS_ADDRESS_DEFAULT },
	{ "imds_compat", FIELD_BOOL, STORED(struct spec_mmds, service.imds_compat),
	  FIELD_NOT_NULL },
	{ 0 }
};
/* clang-format on */

static int apply_config(struct monitor *monitor, void *config, struct error *err)
{
	monitor->is_configured = true;
	return spec_set_mmds(&monitor->spec, config, err);
}

static const void *find_config(const struct monitor *monitor, unsigned int index)
{
	static struct spec_mmds config;

	return !index && spec_get_mmds(&monitor->spec, &config) ? &config : NULL;
}

static bool is_version_1(const void *config)
{
	return ((const struct spec_mmds *)config)->service.version == MMDS_V1;
}

const struct api_object mmds_config_object = { config_schema, sizeof(struct spec_mmds),
					       apply_config, find_config,
					       .is_deprecated = is_version_1 };

/* Until the machine starts, an interface may yet be given the service. */
static int check_reachable(const struct monitor *monitor, struct error *err)
{
	if (monitor->vm && !find_config(monitor, 0))
		return error_set(err, "The MMDS data store is not initialized. The microVM was "
				      "started with no interface in /mmds/config.");
	return 0;
}

int metadata_get(struct monitor *monitor, json_t *body, struct reply *reply, struct error *err)
{
	if (check_reachable(monitor, err) < 0)
		return -1;

	AUTO_JSON json_t *document = mmds_store_get(&monitor->spec.mmds.store, "/");

	reply->body = json_is_null(document) ? json_object() : json_incref(document);
	if (!reply->body)
		return error_set(err, "cannot build the reply: out of memory");
	reply->dump_flags = mmds_dump_flags(reply->body);
	return 0;
}

static int refuse_write(struct reply *reply, const struct error *err)
{
	reply->is_too_large = err->code == EFBIG;
	return -1;
}

int metadata_put(struct monitor *monitor, json_t *body, struct reply *reply, struct error *err)
{
	if (check_reachable(monitor, err) < 0 ||
	    mmds_store_put(&monitor->spec.mmds.store, body, err) < 0)
		return refuse_write(reply, err);
	return 0;
}

int metadata_patch(struct monitor *monitor, json_t *body, struct reply *reply, struct error *err)
{
	if (check_reachable(monitor, err) < 0 ||
	    mmds_store_patch(&monitor->spec.mmds.store, body, err) < 0)
		return refuse_write(reply, err);
	return 0;
}

/* The store's limit is on compact JSON, and a file may be mostly blanks. */
static size_t file_size_max(const struct mmds_store *store)
{
	return MIB + 16 * MIN(store->size_max, GIB);
}

int metadata_load(struct monitor *monitor, const char *path, struct error *err)
{
	struct mmds_store *store = &monitor->spec.mmds.store;
	AUTO_JSON json_t *document =
		json_read_file("metadata file", path, file_size_max(store), err);

	if (!document)
		return -1;
	if (mmds_store_put(store, document, err) < 0)
		return error_prefix(err, "metadata file %s", path);
	log_info("Successfully added metadata to mmds from file");
	return 0;
}
