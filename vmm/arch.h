/* All that the monitor needs from an architecture. Each has a folder here that supplies it. */
#pragma once

#include "base/formats/state.h"
#include "boot/boot.h"
#include "vmm/kvm.h"

struct cpu_config;
struct machine_config;
struct snapshot_source;
struct vcpu;
struct vm;

struct arch_layout {
	uint32_t elf_machine;
	/* RAM fills these in turn. The last one that is in use has room for any size. */
	struct guest_region ram[GUEST_REGIONS_MAX];
	uint64_t boot_timer;
	/* These two are in RAM that the guest is told to leave alone. */
	uint64_t stamps;
	uint64_t generation_id;
	uint32_t stamp_stride; /* no less than any host's page, which a diff holds whole */
	uint32_t generation_irq;
	/* Of the first virtio device. Each further one has the next window and the next line. */
	uint64_t virtio;
	uint32_t virtio_irq;
	uint32_t serial_irq;
};

extern const struct arch_layout arch_layout;
extern const struct kvm_capability arch_capabilities[];

/* What the architecture keeps for a machine. */
struct arch_machine;

/* These refuse what only another architecture has. */
MUST_CHECK int arch_check_machine(const struct machine_config *config, struct error *err);
MUST_CHECK int arch_check_cpu(const struct cpu_config *config, struct error *err);
MUST_CHECK int arch_check_restore(const struct snapshot_source *source, struct error *err);
/* The argument of KVM_CREATE_VM. */
unsigned long arch_vm_type(const struct kvm *kvm);

/* Creates the interrupt controller, the vCPUs and the architecture's own devices. RAM exists. */
MUST_CHECK int arch_build(struct vm *vm, struct error *err);
/* Undoes that, however far it got, apart from the vCPUs. */
void arch_destroy(struct vm *vm);
/* Gives the vCPUs of a machine that is about to boot their features and first state. */
MUST_CHECK int arch_prepare_boot(struct vm *vm, const struct boot_entry *entry, struct error *err);
void arch_vcpu_paused(const struct vcpu *vcpu);
/* On the vCPU's thread. False unless the exit is one that only this architecture has. */
bool arch_serve_exit(struct vcpu *vcpu);
/* An architecture with no keyboard refuses, and says that it has none. */
MUST_CHECK int arch_press_ctrl_alt_del(struct vm *vm, struct error *err);

/* The state of the vCPUs, the interrupt controller and the clocks, while the machine is paused. */
MUST_CHECK int arch_save(struct vm *vm, struct buf *out, struct error *err);
/* In place of arch_prepare_boot(). The clocks go on from where they were, or from the present. */
MUST_CHECK int arch_load(struct vm *vm, struct state_reader in, bool advance_clock,
			 struct error *err);
