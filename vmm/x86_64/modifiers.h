/* What a CPU configuration does to CPUID and the MSRs. Each of these takes NULL for none. */
#pragma once

#include "vmm/cpu_config.h"
#include "vmm/x86_64/cpuid.h"

/* Warns of features that it shows and the host lacks, and refuses those that the monitor lacks. */
MUST_CHECK int modifiers_apply_to_cpuid(const struct cpu_config *config, struct cpuid *cpuid,
					struct error *err);
/* To a vCPU that has been given `cpuid`. Refuses a register that a snapshot would not hold. */
MUST_CHECK int modifiers_apply_to_msrs(const struct cpu_config *config, struct cpuid *cpuid,
				       const struct kvm *kvm, int vcpu_fd, struct error *err);
/* Adds the bits that it shows whatever the host has, and that a restore thus does not need. */
void modifiers_add_forced_bits(const struct cpu_config *config, struct cpuid *cpuid);
