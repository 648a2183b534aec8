#include "vmm/snapshot/drives.h"

#include "base/text.h"
#include "devices/blk_freeze.h"
#include "vmm/machine.h"

#define FOR_EACH_DRIVE(i, vm)                                       \
	for (unsigned int i = 0; i < (vm)->spec->device_count; i++) \
		if ((vm)->spec->devices[i]->config.kind == DEVICE_BLK)

static struct virtio_dev *device_at(const struct vm *vm, unsigned int i)
{
	return vm->spec->devices[i]->dev;
}

static struct blk_config *config_at(const struct vm *vm, unsigned int i)
{
	return &vm->spec->devices[i]->config.blk;
}

const char *snapshot_new_top_layer(const struct snapshot_target *target, const char *id)
{
	for (unsigned int i = 0; i < target->freeze_count; i++)
		if (text_equal(target->freezes[i].id, id))
			return target->freezes[i].top_layer;
	return NULL;
}

static int check_freeze(const struct vm *vm, const struct snapshot_target *target,
			const struct freeze_request *freeze, struct error *err)
{
	const struct spec_device *drive = spec_find_device(vm->spec, DEVICE_BLK, freeze->id);

	if (!drive)
		return error_set(err, "drives: there is no drive %s", freeze->id);
	if (drive->config.blk.read_only)
		return error_set(err, "drives: %s is read-only, and needs no top layer",
				 freeze->id);
	if (snapshot_new_top_layer(target, freeze->id) != freeze->top_layer)
		return error_set(err, "drives: %s is named twice", freeze->id);
	return 0;
}

static int check_target(const struct vm *vm, const struct snapshot_target *target,
			struct error *err)
{
	for (unsigned int i = 0; i < target->freeze_count; i++)
		if (check_freeze(vm, target, &target->freezes[i], err) < 0)
			return -1;
	FOR_EACH_DRIVE(i, vm) {
		const struct blk_config *config = config_at(vm, i);

		if (target->live && !config->read_only &&
		    !snapshot_new_top_layer(target, config->id))
			return error_set(err,
					 "live: a clone would see later writes to drive %s: "
					 "give it a new top_layer in \"drives\"",
					 config->id);
	}
	return 0;
}

int drives_prepare(struct drive_freezes *freezes, struct vm *vm,
		   const struct snapshot_target *target, struct error *err)
{
	if (check_target(vm, target, err) < 0)
		return -1;
	FOR_EACH_DRIVE(i, vm) {
		struct blk_config *config = config_at(vm, i);
		const char *path = snapshot_new_top_layer(target, config->id);

		if (!path)
			continue;
		if (!buf_reserve(&config->layers, strlen(path) + 1)) {
			config->layers.failed = false;
			return error_set(err, "cannot list layer %s: out of memory", path);
		}
		if (blk_freeze_prepare(device_at(vm, i), config, path, err) < 0)
			return error_prefix(err, "drive %s", config->id);
		freezes->all[i] = (struct drive_freeze){ path, config->layers.length };
	}
	return 0;
}

int drives_pin(struct vm *vm, struct error *err)
{
	FOR_EACH_DRIVE(i, vm) {
		virtio_mmio_drain(&vm->slots.all[i].mmio);
		if (blk_pin(device_at(vm, i), &config_at(vm, i)->pin, err) < 0)
			return error_prefix(err, "%s", device_at(vm, i)->name);
	}
	return 0;
}

void drives_list_new_layers(const struct drive_freezes *freezes, struct vm *vm)
{
	FOR_EACH_DRIVE(i, vm)
		if (freezes->all[i].top_layer)
			text_list_add(&config_at(vm, i)->layers, freezes->all[i].top_layer);
}

static int for_each_freeze(const struct drive_freezes *freezes, struct vm *vm,
			   int (*step)(struct virtio_dev *dev, struct error *err),
			   struct error *err)
{
	FOR_EACH_DRIVE(i, vm)
		if (freezes->all[i].top_layer && step(device_at(vm, i), err) < 0)
			return error_prefix(err, "%s", device_at(vm, i)->name);
	return 0;
}

int drives_sync(const struct drive_freezes *freezes, struct vm *vm, struct error *err)
{
	return for_each_freeze(freezes, vm, blk_freeze_sync, err);
}

int drives_seal(const struct drive_freezes *freezes, struct vm *vm, struct error *err)
{
	return for_each_freeze(freezes, vm, blk_freeze_seal, err);
}

static void cancel(const struct drive_freeze *freeze, struct vm *vm, unsigned int i,
		   struct error *err)
{
	struct blk_config *config = config_at(vm, i);
	struct error cause;

	vm_set_paused(vm, true);
	virtio_mmio_drain(&vm->slots.all[i].mmio);
	config->layers.length = freeze->old_layers_length;
	if (blk_freeze_cancel(device_at(vm, i), &cause) == 0)
		return;
	text_list_add(&config->layers, freeze->top_layer);
	text_append(
		err->message, sizeof(err->message),
		"; drive %s stays on its new top layer %s (%s), so the next snapshot needs another",
		config->id, freeze->top_layer, cause.message);
	if (blk_freeze_seal(device_at(vm, i), &cause) < 0)
		log_warn("drive %s: %s", config->id, cause.message);
}

void drives_cancel(const struct drive_freezes *freezes, struct vm *vm, struct error *err)
{
	bool was_paused = vm->paused;

	FOR_EACH_DRIVE(i, vm) {
		if (freezes->all[i].top_layer)
			cancel(&freezes->all[i], vm, i, err);
		virtio_mmio_resume(&vm->slots.all[i].mmio);
	}
	vm_set_paused(vm, was_paused);
}

static int apply_override(struct blk_config *config, const struct drive_override *override,
			  struct error *err)
{
	if (override->top_layer[0] && config->read_only)
		return error_set(err, "it is read-only, and takes no top_layer");
	if (override->is_flattened && !override->path[0])
		return error_set(err, "flattened needs a path_on_host");

	if (override->path[0])
		text_copy(config->path, sizeof(config->path), override->path);
	if (override->is_flattened)
		config->pin = (struct layer_pin){ 0 };
	if (override->has_layers || override->is_flattened)
		buf_free(&config->layers);
	TEXT_LIST_FOR_EACH(path, &override->layers)
		text_list_add(&config->layers, path);
	if (override->top_layer[0])
		text_list_add(&config->layers, override->top_layer);
	return config->layers.failed ? error_set(err, "out of memory") : 0;
}

int drives_override(struct blk_config *config, const struct snapshot_source *source,
		    struct error *err)
{
	const struct drive_override *found = NULL;

	for (unsigned int i = 0; i < source->drive_override_count; i++) {
		if (!text_equal(source->drive_overrides[i].id, config->id))
			continue;
		if (found)
			return error_set(err, "drive_overrides: %s is named twice", config->id);
		found = &source->drive_overrides[i];
	}
	if (!found && config->pin.is_frozen)
		return error_set(err, "drive %s is frozen: give it a top_layer in drive_overrides",
				 config->id);
	if (found && apply_override(config, found, err) < 0)
		return error_prefix(err, "drive_overrides: %s", config->id);
	return 0;
}
