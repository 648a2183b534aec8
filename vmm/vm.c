#include "vmm/vm.h"

#include "vmm/arch.h"
#include "vmm/machine.h"

static int load_kernel(struct vm *vm, struct boot_entry *entry, struct error *err)
{
	const struct vm_spec *spec = vm->spec;
	const struct blk_config *root = spec_root_drive(spec);
	struct boot_source source = {
		.kernel = { spec->kernel_fd, spec->boot.kernel_path },
		.initrd = { spec->initrd_fd, spec->boot.initrd_path },
		.args = spec->boot.has_args ? spec->boot.args : NULL,
	};
	struct boot_platform platform = {
		.vcpu_count = spec->machine.vcpu_count,
		.virtio_count = spec->device_count,
	};

	if (root)
		source.root = (struct boot_root){ true, root->read_only, root->partuuid };
	return boot_load(&vm->ram.mem, &source, &platform, entry, err);
}

struct vm *vm_boot(struct vm_spec *spec, struct vm_host *host, struct error *err)
{
	struct boot_entry entry;

	if (spec->kernel_fd < 0) {
		error_set(err, "cannot start without a kernel: set the boot-source first");
		return NULL;
	}

	struct vm *vm = machine_create(spec, host, err);

	if (!vm)
		return NULL;
	if (load_kernel(vm, &entry, err) < 0 || machine_build(vm, err) < 0 ||
	    arch_prepare_boot(vm, &entry, err) < 0 || machine_start(vm, err) < 0) {
		machine_abandon(vm);
		return NULL;
	}
	machine_renew_identity(vm);
	vm_set_paused(vm, false);
	return vm;
}

/* A vCPU may be waiting for a device's thread, so those run whenever it does. */
void vm_set_paused(struct vm *vm, bool paused)
{
	if (paused == vm->paused)
		return;
	if (paused) {
		vcpus_pause(&vm->vcpus);
	} else if (vm->stamp_is_spent) {
		stamps_renew(&vm->stamps, &vm->ram.mem);
		vm->stamp_is_spent = false;
	}
	slots_set_paused(&vm->slots, paused);
	if (!paused)
		vcpus_resume(&vm->vcpus);
	vm->paused = paused;
}

bool vm_is_paused(const struct vm *vm)
{
	return vm->paused;
}

const struct ram *vm_ram(const struct vm *vm)
{
	return &vm->ram;
}

int vm_press_ctrl_alt_del(struct vm *vm, struct error *err)
{
	return arch_press_ctrl_alt_del(vm, err) < 0 ? error_prefix(err, "SendCtrlAltDel") : 0;
}
