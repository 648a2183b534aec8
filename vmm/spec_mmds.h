/* The metadata service's part of a spec: its settings, and the interfaces that it answers on. */
#pragma once

#include "vmm/spec.h"

struct spec_mmds {
	struct mmds_config service;
	unsigned int interface_count;
	struct spec_mmds_interface {
		char id[DEVICE_ID_SIZE];
	} interfaces[VM_DEVICES_MAX];
};

/* The interfaces that are not listed lose the service, as does one that is later replaced. */
MUST_CHECK int spec_set_mmds(struct vm_spec *spec, const struct spec_mmds *config,
			     struct error *err);
/* False if no interface has the service. */
bool spec_get_mmds(const struct vm_spec *spec, struct spec_mmds *config);
