/* What the CPUID instruction tells the guest. */
#pragma once

#include "vmm/kvm.h"

#define CPUID_ENTRIES_MAX 256

/* A struct kvm_cpuid2 with room for its entries. */
struct cpuid {
	uint32_t count;
	uint32_t padding;
	struct kvm_cpuid_entry2 entries[CPUID_ENTRIES_MAX];
};

/* One package of cores, whose threads have consecutive APIC ids from 0. */
struct cpuid_topology {
	unsigned int vcpu_count;
	unsigned int threads_per_core;
};

/* All that KVM supports on this host, less what the monitor does not. RAM must be in reach. */
MUST_CHECK int cpuid_for_guest(struct cpuid *cpuid, const struct kvm *kvm,
			       const struct guest_mem *mem, struct error *err);
/* Fails if RAM lies beyond the physical addresses that it shows. */
MUST_CHECK int cpuid_check_reach(struct cpuid *cpuid, const struct guest_mem *mem,
				 struct error *err);
/* Takes out what the monitor does not support. */
void cpuid_hide(struct cpuid *cpuid);
/* For a list that is not KVM's own: fails if KVM could go by an entry that hiding would miss. */
MUST_CHECK int cpuid_check_order(const struct cpuid *cpuid, struct error *err);
/* KVM lists such a leaf only to a monitor that has asked the host for AMX, as Firecracker does. */
bool cpuid_describes_amx(uint32_t leaf, uint32_t subleaf);
/* Fills in the topology and the caches, as one of the vCPUs sees them. */
void cpuid_place(struct cpuid *cpuid, struct cpuid_topology topology, unsigned int apic_id);

/* NULL if there is none. */
struct kvm_cpuid_entry2 *cpuid_find(struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf);
