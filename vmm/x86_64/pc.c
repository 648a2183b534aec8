/*
 * The little of a PC that Linux needs: KVM's interrupt controllers, a serial port, a keyboard,
 * and a way each to reset and to power off. There is no PIT, as kvmclock and the TSC-deadline timer
 * do its work.
 */
#include <assert.h>
#include <elf.h>

#include "boot/x86_64/layout.h"
#include "vmm/arch.h"
#include "vmm/machine.h"
#include "vmm/x86_64/cpuid.h"
#include "vmm/x86_64/entry.h"
#include "vmm/x86_64/modifiers.h"
#include "vmm/x86_64/pc.h"

static_assert(VM_DEVICES_MAX <= LAYOUT_VIRTIO_MAX, "each device needs an interrupt line");
static_assert(VIRTIO_MMIO_SIZE == LAYOUT_VIRTIO_SIZE, "the guest is told where each device is");

const struct arch_layout arch_layout = {
	.elf_machine = EM_X86_64,
	.ram = {
		{ 0, LAYOUT_LOW_HOLE_START },
		{ LAYOUT_LOW_HOLE_END, LAYOUT_HIGH_HOLE_START - LAYOUT_LOW_HOLE_END },
		{ LAYOUT_HIGH_HOLE_END, UINT64_MAX - LAYOUT_HIGH_HOLE_END },
	},
	.boot_timer = LAYOUT_BOOT_TIMER,
	.stamps = LAYOUT_STAMPS,
	.stamp_stride = GUEST_PAGE_SIZE,
	.generation_id = LAYOUT_VMGENID,
	.generation_irq = LAYOUT_VMGENID_IRQ,
	.virtio = LAYOUT_VIRTIO,
	.virtio_irq = LAYOUT_VIRTIO_IRQ,
	.serial_irq = LAYOUT_SERIAL_IRQ,
};

const struct kvm_capability arch_capabilities[] = {
	KVM_CAPABILITY(KVM_CAP_IRQCHIP),
	KVM_CAPABILITY(KVM_CAP_EXT_CPUID),
	KVM_CAPABILITY(KVM_CAP_SET_TSS_ADDR),
	KVM_CAPABILITY(KVM_CAP_TSC_DEADLINE_TIMER),
	{ 0 },
};

int arch_check_machine(const struct machine_config *config, struct error *err)
{
	if (config->smt && config->vcpu_count > 1 && config->vcpu_count % 2)
		return error_set(err, "vcpu_count must be 1 or even when smt is on");
	return 0;
}

int arch_check_cpu(const struct cpu_config *config, struct error *err)
{
	if (config->reg_count || config->has_vcpu_features)
		return error_set(err, "%s are supported on aarch64 only",
				 config->reg_count ? "reg_modifiers" : "vcpu_features");
	return 0;
}

int arch_check_restore(const struct snapshot_source *source, struct error *err)
{
	return 0;
}

unsigned long arch_vm_type(const struct kvm *kvm)
{
	return 0;
}

int arch_build(struct vm *vm, struct error *err)
{
	struct arch_machine *pc = vm->arch = calloc(1, sizeof(*pc));

	if (!pc)
		return error_errno(err, "cannot allocate the machine's devices");
	pc->keyboard_irq_fd = -1;
	acpi_sleep_init(&pc->sleep, &vm->power, LAYOUT_SLEEP_TYPE_OFF);
	bus_add(&pc->ports, LAYOUT_SERIAL_PORT, SERIAL_SIZE, &vm->serial.io);
	bus_add(&pc->ports, LAYOUT_I8042_PORT, I8042_SIZE, &pc->i8042.io);
	bus_add(&pc->ports, LAYOUT_SLEEP_PORT, ACPI_SLEEP_SIZE, &pc->sleep.io);

	/* A vCPU gets a local APIC only if the controllers are there before it. */
	if (kvm_call(vm->kvm.vm_fd, KVM_SET_TSS_ADDR, LAYOUT_KVM_TSS, err) < 0 ||
	    kvm_call(vm->kvm.vm_fd, KVM_CREATE_IRQCHIP, 0, err) < 0)
		return -1;
	pc->keyboard_irq_fd = kvm_open_irq(&vm->kvm, LAYOUT_I8042_IRQ, err);
	if (pc->keyboard_irq_fd < 0)
		return -1;
	i8042_init(&pc->i8042, &vm->power, pc->keyboard_irq_fd);
	return vcpus_create(vm, err);
}

void arch_destroy(struct vm *vm)
{
	if (vm->arch)
		close_fd(&vm->arch->keyboard_irq_fd);
	free(vm->arch);
}

int arch_press_ctrl_alt_del(struct vm *vm, struct error *err)
{
	return i8042_press_ctrl_alt_del(&vm->arch->i8042, err);
}

int arch_prepare_boot(struct vm *vm, const struct boot_entry *entry, struct error *err)
{
	const struct machine_config *config = &vm->spec->machine;
	const struct cpu_config *cpu = vm->spec->cpu;
	struct cpuid_topology topology = {
		.vcpu_count = config->vcpu_count,
		.threads_per_core = config->smt && config->vcpu_count > 1 ? 2 : 1,
	};
	struct cpuid cpuid;

	if (cpuid_for_guest(&cpuid, &vm->kvm, &vm->ram.mem, err) < 0 ||
	    modifiers_apply_to_cpuid(cpu, &cpuid, err) < 0 ||
	    cpuid_check_reach(&cpuid, &vm->ram.mem, err) < 0)
		return -1;
	FOR_EACH_VCPU(vcpu, &vm->vcpus) {
		cpuid_place(&cpuid, topology, vcpu->index);
		if (kvm_call(vcpu->fd, KVM_SET_CPUID2, &cpuid, err) < 0 ||
		    entry_set_msrs(vcpu->fd, err) < 0 ||
		    modifiers_apply_to_msrs(cpu, &cpuid, &vm->kvm, vcpu->fd, err) < 0)
			return error_prefix(err, "vCPU %u", vcpu->index);
	}
	return entry_set_registers(vm->vcpus.all[0].fd, entry, err);
}

/* Tells the guest that the gap in its time is no lock-up. Fails, harmlessly, without kvmclock. */
void arch_vcpu_paused(const struct vcpu *vcpu)
{
	if (ioctl(vcpu->fd, KVM_KVMCLOCK_CTRL, 0) < 0)
		metric_count(&vcpu_counts.kvmclock_ctrl_fails);
}

/* An exit may stand for a `rep ins` or `rep outs`. */
static void serve_port_io(struct vcpu *vcpu)
{
	struct kvm_run *run = vcpu->run;
	uint8_t *data = (uint8_t *)run + run->io.data_offset;
	bool is_write = run->io.direction == KVM_EXIT_IO_OUT;
	uint64_t begun = metric_span_begin();

	for (uint32_t i = 0; i < run->io.count; i++, data += run->io.size)
		bus_access(&vcpu->vm->arch->ports, run->io.port, data, run->io.size, is_write);
	vcpu_count_exit(is_write ? &vcpu_counts.io_out : &vcpu_counts.io_in, begun);
}

bool arch_serve_exit(struct vcpu *vcpu)
{
	switch (vcpu->run->exit_reason) {
	case KVM_EXIT_IO:
		serve_port_io(vcpu);
		return true;
	case KVM_EXIT_SHUTDOWN:
		machine_fault(vcpu->vm, "the guest took a triple fault");
		return true;
	default:
		return false;
	}
}
