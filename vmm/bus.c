#include "vmm/bus.h"

#include <assert.h>
#include <endian.h>
#include <string.h>

#include "base/checked.h"

void bus_add(struct bus *bus, uint64_t base, uint64_t size, struct io_device *device)
{
	assert(bus->count < BUS_RANGES_MAX);
	bus->ranges[bus->count++] = (struct bus_range){ base, size, device };
}

static struct io_device *find(const struct bus *bus, uint64_t address, unsigned int size,
			      uint64_t *offset)
{
	for (const struct bus_range *range = bus->ranges; range < bus->ranges + bus->count;
	     range++) {
		*offset = address - range->base;
		if (range_fits(*offset, size, range->size))
			return range->device;
	}
	return NULL;
}

void bus_access(const struct bus *bus, uint64_t address, void *data, unsigned int size,
		bool is_write)
{
	uint64_t offset, value = 0;
	struct io_device *device = find(bus, address, size, &offset);

	assert(size <= sizeof(value));
	if (is_write) {
		memcpy(&value, data, size);
		if (device)
			device->write(device, offset, size, le64toh(value));
	} else {
		if (device && device->read)
			value = htole64(device->read(device, offset, size));
		memcpy(data, &value, size);
	}
}
