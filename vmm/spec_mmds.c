#include "vmm/spec_mmds.h"

#include "base/text.h"

static bool is_listed(const struct spec_mmds *config, const char *id)
{
	for (unsigned int i = 0; i < config->interface_count; i++)
		if (text_equal(config->interfaces[i].id, id))
			return true;
	return false;
}

int spec_set_mmds(struct vm_spec *spec, const struct spec_mmds *config, struct error *err)
{
	if (!config->interface_count)
		return error_set(err, "network_interfaces must not be empty");
	for (unsigned int i = 0; i < config->interface_count; i++)
		if (!spec_find_device(spec, DEVICE_NET, config->interfaces[i].id))
			return error_set(err, "network_interfaces: there is no interface '%s'",
					 config->interfaces[i].id);
	if (mmds_configure(&spec->mmds, &config->service, err) < 0)
		return -1;
	for (unsigned int i = 0; i < spec->device_count; i++) {
		struct spec_device *device = spec->devices[i];

		if (device->config.kind == DEVICE_NET)
			net_set_mmds(device->dev,
				     is_listed(config, device->config.net.id) ? &spec->mmds : NULL);
	}
	return 0;
}

bool spec_get_mmds(const struct vm_spec *spec, struct spec_mmds *config)
{
	config->service = spec->mmds.config;
	config->interface_count = 0;
	for (unsigned int i = 0; i < spec->device_count; i++) {
		const struct spec_device *device = spec->devices[i];

		if (device->config.kind == DEVICE_NET && net_has_mmds(device->dev))
			text_copy(config->interfaces[config->interface_count++].id, DEVICE_ID_SIZE,
				  device->config.net.id);
	}
	return config->interface_count;
}
