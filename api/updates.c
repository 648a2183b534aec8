#include "api/updates.h"

#include "api/limiters.h"
#include "vmm/update.h"

/* clang-format off */
static const struct field drive_schema[] = {
	{ "drive_id", FIELD_STRING, STORED(struct drive_update, id), FIELD_REQUIRED, .min = 1 },
	{ "path_on_host", FIELD_STRING, STORED(struct drive_update, path), .min = 1 },
	{ "rate_limiter", LIMITER_FIELD(struct drive_update, limits) },
	{ 0 }
};

static const struct field interface_schema[] = {
	{ "iface_id", FIELD_STRING, STORED(struct interface_update, id), FIELD_REQUIRED, .min = 1 },
	{ "rx_rate_limiter", LIMITER_FIELD(struct interface_update, rx_limits) },
	{ "tx_rate_limiter", LIMITER_FIELD(struct interface_update, tx_limits) },
	{ 0 }
};
/* clang-format on */

static int apply_drive(struct monitor *monitor, void *value, struct error *err)
{
	const struct drive_update *update = value;

	if (!*update->path && !update->limits.is_set)
		return error_set(err, "give a path_on_host, a rate_limiter or both");
	return vm_update_drive(monitor->vm, update, err);
}

const struct api_object drive_update_object = { drive_schema, sizeof(struct drive_update),
						apply_drive };

static int apply_interface(struct monitor *monitor, void *update, struct error *err)
{
	return vm_update_interface(monitor->vm, update, err);
}

const struct api_object interface_update_object = { interface_schema,
						    sizeof(struct interface_update),
						    apply_interface };
