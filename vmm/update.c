#include "vmm/update.h"

#include "vmm/machine.h"

static struct virtio_mmio *transport_of(struct vm *vm, const struct virtio_dev *dev)
{
	struct slot *slot = vm->slots.all;

	while (slot->mmio.dev != dev)
		slot++;
	return &slot->mmio;
}

/* A drive has a thread to itself, so nothing else has to stop for this. */
static int swap_file(struct vm *vm, struct spec_device *drive, const char *path, struct error *err)
{
	struct virtio_mmio *mmio = transport_of(vm, drive->dev);

	if (vm->is_saving)
		return error_set(err, "a live snapshot is still being written");
	loop_set_paused(drive->dev->loop, true);
	virtio_mmio_drain(mmio);

	int result = blk_swap_file(drive->dev, &drive->config.blk, path, err);

	virtio_mmio_resume(mmio);
	loop_set_paused(drive->dev->loop, vm->paused);
	return result;
}

int vm_update_drive(struct vm *vm, const struct drive_update *update, struct error *err)
{
	struct spec_device *drive = spec_find_device(vm->spec, DEVICE_BLK, update->id);

	if (!drive)
		return error_set(err, "drive_id: there is no drive %s", update->id);
	if (*update->path && swap_file(vm, drive, update->path, err) < 0)
		return error_prefix(err, "%s", drive->dev->name);
	blk_update_limits(drive->dev, &drive->config.blk, &update->limits);
	return 0;
}

int vm_update_interface(struct vm *vm, const struct interface_update *update, struct error *err)
{
	struct spec_device *interface = spec_find_device(vm->spec, DEVICE_NET, update->id);

	if (!interface)
		return error_set(err, "iface_id: there is no interface %s", update->id);
	net_update_limits(interface->dev, &interface->config.net, &update->rx_limits,
			  &update->tx_limits);
	return 0;
}
