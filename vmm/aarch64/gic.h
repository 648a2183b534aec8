/* KVM's GICv3, with 32 shared interrupts. Nothing sends messages, so it has no ITS. */
#pragma once

#include "base/formats/state.h"
#include "vmm/kvm.h"

#define GIC_SHARED_IRQS 32

/* Every vCPU has been created and initialised. Returns its descriptor. */
MUST_CHECK int gic_create(const struct kvm *kvm, unsigned int vcpu_count, struct error *err);

/* The vCPUs are paused. One record for the distributor, and one for each vCPU's part. */
MUST_CHECK int gic_save(int gic_fd, unsigned int vcpu_count, struct buf *out, struct error *err);
MUST_CHECK int gic_load(int gic_fd, unsigned int vcpu_count, struct state_reader in,
			struct error *err);
