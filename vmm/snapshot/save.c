#include "base/clock.h"
#include "vmm/machine.h"
#include "vmm/snapshot/drives.h"
#include "vmm/snapshot/files.h"
#include "vmm/snapshot/records.h"
#include "vmm/snapshot/writer.h"

struct save {
	struct vm *vm;
	snapshot_done *done;
	void *arg;
	uint64_t pause_us;
	struct writer writer;
	struct snapshot_contents contents;
	struct drive_freezes freezes;
	struct snapshot_target target;
	struct snapshot_files files;
};

/* Moves the record of dirty pages, the guest's and the devices', from the machine to the save. */
static int take_dirty_pages(struct save *save, struct error *err)
{
	struct vm *vm = save->vm;
	_Atomic uint64_t *by_devices = vm->ram.mem.dirty;
	size_t words = ram_bitmap_words(&vm->ram);

	if (!by_devices)
		return 0;

	uint64_t *dirty = save->contents.dirty = calloc(words, sizeof(*dirty));

	if (!dirty)
		return error_errno(err, "cannot allocate a map of dirty pages");
	if (kvm_take_dirty_pages(&vm->kvm, &vm->ram.mem, dirty, err) < 0)
		return -1;
	for (size_t i = 0; i < words; i++)
		if (by_devices[i])
			dirty[i] |= atomic_exchange(&by_devices[i], 0);
	return 0;
}

/* Saving the devices completes their requests, so memory is final only after that. */
static int capture(struct save *save, struct error *err)
{
	struct vm *vm = save->vm;

	if (drives_pin(vm, err) < 0 || records_save(vm, &save->contents.state, err) < 0)
		return -1;
	drives_list_new_layers(&save->freezes, vm);
	vm->stamp_is_spent = true;
	save->contents.ram = &vm->ram;
	save->contents.stamp_offset = stamps_newest_offset(&vm->stamps, &vm->ram.mem);
	return save->target.memory_path[0] ? take_dirty_pages(save, err) : 0;
}

static int write_files(struct writer *writer, struct error *err)
{
	struct save *save = container_of(writer, struct save, writer);

	if (drives_sync(&save->freezes, save->vm, err) < 0)
		return -1;
	return snapshot_files_write(&save->files, &save->target, &save->contents, err);
}

static void finish(struct writer *writer, const struct error *failure)
{
	struct save *save = container_of(writer, struct save, writer);
	struct error err;

	if (failure)
		err = *failure;
	if (failure || drives_seal(&save->freezes, save->vm, &err) < 0 ||
	    snapshot_files_commit(&save->files, &err) < 0)
		failure = &err;
	/* This comes first, as going back to the old layers may need the space that it frees. */
	snapshot_files_close(&save->files);
	if (failure && save->contents.dirty)
		ram_mark_dirty(&save->vm->ram, save->contents.dirty);
	if (failure)
		drives_cancel(&save->freezes, save->vm, &err);
	machine_set_saving(save->vm, false);
	save->done(save->arg, &(struct snapshot_result){ &save->target, failure, save->pause_us,
							 save->vm->spec });

	buf_free(&save->contents.state);
	free(save->contents.dirty);
	free(save);
}

/* All that has to happen while the machine stands still. */
static int save_in_pause(struct save *save, struct error *err)
{
	struct vm *vm = save->vm;
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	bool was_paused = vm->paused;

	vm_set_paused(vm, true);

	int result = capture(save, err);

	if (result == 0)
		result = save->target.live ?
				 writer_start(&save->writer, vm->host->control_loop, err) :
				 write_files(&save->writer, err);
	save->pause_us = (clock_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_US;
	vm_set_paused(vm, was_paused);
	return result;
}

static int check_possible(const struct vm *vm, const struct snapshot_target *target,
			  struct error *err)
{
	if (vm->has_ended)
		return error_set(err, "the guest has ended");
	if (vm->is_saving)
		return error_set(err, "a live snapshot is still being written");
	if (!vm->paused && !target->live)
		return error_set(err, "the microVM is running: pause it first, or set \"live\"");
	if (target->live && !target->memory_path[0])
		return error_set(err,
				 "live: needs a mem_file_path, as memory does not stand still");
	if (target->live && vm->ram.huge_pages == HUGE_PAGES_2M)
		return error_set(err, "live: a fork may lose huge_pages of 2M; "
				      "pause the microVM and take an ordinary snapshot");
	if (target->live && vm->ram.origin == RAM_FROM_SERVER)
		return error_set(err, "live: a fork cannot read memory that is served by Uffd; "
				      "pause the microVM and take an ordinary snapshot");
	return 0;
}

static struct save *new_save(struct vm *vm, const struct snapshot_target *target, struct error *err)
{
	if (check_possible(vm, target, err) < 0)
		return NULL;

	struct save *save = calloc(1, sizeof(*save));

	if (!save) {
		error_errno(err, "cannot allocate a snapshot");
		return NULL;
	}
	save->vm = vm;
	save->target = *target;
	save->writer = (struct writer){ .write = write_files, .done = finish };
	return save;
}

void snapshot_save(struct vm *vm, const struct snapshot_target *target, snapshot_done *done,
		   void *arg)
{
	struct error err;
	struct save *save = new_save(vm, target, &err);

	if (!save) {
		done(arg, &(struct snapshot_result){ target, &err });
		return;
	}
	save->done = done;
	save->arg = arg;
	machine_set_saving(vm, true);
	if (snapshot_files_open(&save->files, target, vm->ram.mem.size, &err) < 0 ||
	    drives_prepare(&save->freezes, vm, &save->target, &err) < 0 ||
	    snapshot_files_check_apart(target, vm->spec, &err) < 0 || save_in_pause(save, &err) < 0)
		finish(&save->writer, &err);
	else if (!target->live)
		finish(&save->writer, NULL);
}
