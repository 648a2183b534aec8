/* A GICv3, a serial port and a clock. KVM answers PSCI itself, to start vCPUs and to power off. */
#include "vmm/aarch64/board.h"

#include <assert.h>
#include <elf.h>

#include "boot/aarch64/layout.h"
#include "vmm/aarch64/gic.h"
#include "vmm/aarch64/registers.h"
#include "vmm/arch.h"
#include "vmm/machine.h"

static_assert(VM_DEVICES_MAX <= LAYOUT_VIRTIO_MAX &&
		      LAYOUT_VIRTIO_IRQ + LAYOUT_VIRTIO_MAX <= GIC_SHARED_IRQS,
	      "each device needs an interrupt line");
static_assert(VIRTIO_MMIO_SIZE == LAYOUT_WINDOW_SIZE, "the guest is told where each device is");

const struct arch_layout arch_layout = {
	.elf_machine = EM_AARCH64,
	.ram = {
		{ LAYOUT_RAM, LAYOUT_HOLE_START - LAYOUT_RAM },
		{ LAYOUT_HOLE_END, UINT64_MAX - LAYOUT_HOLE_END },
	},
	.boot_timer = LAYOUT_BOOT_TIMER,
	.stamps = LAYOUT_STAMPS,
	.stamp_stride = LAYOUT_STAMP_STRIDE,
	.generation_id = LAYOUT_VMGENID,
	.generation_irq = LAYOUT_VMGENID_IRQ,
	.virtio = LAYOUT_VIRTIO,
	.virtio_irq = LAYOUT_VIRTIO_IRQ,
	.serial_irq = LAYOUT_SERIAL_IRQ,
};

const struct kvm_capability arch_capabilities[] = {
	KVM_CAPABILITY(KVM_CAP_ARM_PSCI_0_2),
	KVM_CAPABILITY(KVM_CAP_ARM_VM_IPA_SIZE),
	KVM_CAPABILITY(KVM_CAP_DEVICE_CTRL),
	KVM_CAPABILITY(KVM_CAP_ONE_REG),
	KVM_CAPABILITY(KVM_CAP_VCPU_EVENTS),
	KVM_CAPABILITY(KVM_CAP_ARM_NISV_TO_USER),
	{ 0 },
};

/* KVM's default of 40 address bits is too many for some hosts, and too few for some guests. */
unsigned long arch_vm_type(const struct kvm *kvm)
{
	return KVM_VM_TYPE_ARM_IPA_SIZE(kvm_capability(kvm, KVM_CAP_ARM_VM_IPA_SIZE));
}

int arch_check_machine(const struct machine_config *config, struct error *err)
{
	return config->smt ? error_set(err, "smt is supported on x86_64 only") : 0;
}

int arch_check_cpu(const struct cpu_config *config, struct error *err)
{
	if (config->cpuid_count || config->msr_count)
		return error_set(err, "%s are supported on x86_64 only",
				 config->cpuid_count ? "cpuid_modifiers" : "msr_modifiers");
	if (config->has_vcpu_features)
		return error_set(err, "vcpu_features are not supported yet: guests have no SVE, "
				      "pointer authentication or performance counters");
	return 0;
}

/* All but the first are off, until the guest starts them or their saved state says otherwise. */
static int initialise_vcpus(struct vm *vm, struct error *err)
{
	struct kvm_vcpu_init init = { 0 };

	if (kvm_call(vm->kvm.vm_fd, KVM_ARM_PREFERRED_TARGET, &init, err) < 0)
		return -1;
	FOR_EACH_VCPU(vcpu, &vm->vcpus) {
		init.features[0] = BIT(KVM_ARM_VCPU_PSCI_0_2) |
				   (vcpu->index ? BIT(KVM_ARM_VCPU_POWER_OFF) : 0);
		if (kvm_call(vcpu->fd, KVM_ARM_VCPU_INIT, &init, err) < 0)
			return error_prefix(err, "vCPU %u", vcpu->index);
	}
	return 0;
}

int arch_build(struct vm *vm, struct error *err)
{
	struct arch_machine *board = vm->arch = malloc(sizeof(*board));

	if (!board)
		return error_errno(err, "cannot allocate the machine's devices");
	board->gic_fd = -1;
	pl031_init(&board->rtc);
	bus_add(&vm->mmio, LAYOUT_RTC, PL031_SIZE, &board->rtc.io);
	bus_add(&vm->mmio, LAYOUT_SERIAL, SERIAL_SIZE, &vm->serial.io);

	struct kvm_enable_cap report_bad_accesses = { KVM_CAP_ARM_NISV_TO_USER };

	if (kvm_call(vm->kvm.vm_fd, KVM_ENABLE_CAP, &report_bad_accesses, err) < 0 ||
	    vcpus_create(vm, err) < 0 || initialise_vcpus(vm, err) < 0)
		return -1;
	board->gic_fd = gic_create(&vm->kvm, vm->vcpus.count, err);
	return board->gic_fd < 0 ? -1 : 0;
}

void arch_destroy(struct vm *vm)
{
	if (vm->arch)
		close_fd(&vm->arch->gic_fd);
	free(vm->arch);
}

int arch_press_ctrl_alt_del(struct vm *vm, struct error *err)
{
	return error_set(err, "an aarch64 machine has no keyboard");
}

/* KVM resets a vCPU to what Linux asks for: EL1, with its interrupts masked and its MMU off. */
int arch_prepare_boot(struct vm *vm, const struct boot_entry *entry, struct error *err)
{
	const struct cpu_config *cpu = vm->spec->cpu;
	int vcpu_fd = vm->vcpus.all[0].fd;

	FOR_EACH_VCPU(vcpu, &vm->vcpus)
		for (unsigned int i = 0; cpu && i < cpu->reg_count; i++)
			if (register_modify(vcpu->fd, &cpu->regs[i], err) < 0)
				return error_prefix(err, "reg_modifiers[%u]", i);
	if (register_set(vcpu_fd, CORE_REGISTER(pc), entry->pc, err) < 0)
		return -1;
	return register_set(vcpu_fd, CORE_REGISTER(regs[0]), entry->argument, err);
}

/* An Arm guest has no way to be told, and its counter runs on. */
void arch_vcpu_paused(const struct vcpu *vcpu)
{
}

bool arch_serve_exit(struct vcpu *vcpu)
{
	if (vcpu->run->exit_reason != KVM_EXIT_ARM_NISV)
		return false;
	machine_fault(vcpu->vm, "KVM cannot emulate the guest's access to %#jx, which is not RAM",
		      (uintmax_t)vcpu->run->arm_nisv.fault_ipa);
	return true;
}
