/* Model-specific registers. */
#pragma once

#include "vmm/kvm.h"

#define MSR_TSC 0x10
#define MSR_MISC_ENABLE 0x1a0
#define MSR_MTRR_DEFAULT_TYPE 0x2ff
#define MSR_TSC_DEADLINE 0x6e0

#define MSRS_MAX 255 /* what KVM takes in one call */

/* A struct kvm_msrs with room for its entries. */
struct msr_list {
	uint32_t count;
	uint32_t padding;
	struct kvm_msr_entry entries[MSRS_MAX];
};

MUST_CHECK int msr_get(int vcpu_fd, uint32_t index, uint64_t *value, struct error *err);
MUST_CHECK int msr_set(int vcpu_fd, uint32_t index, uint64_t value, struct error *err);

/* Reads all that hold state of the guest's, in an order in which they can be written. */
MUST_CHECK int msrs_save(struct msr_list *list, const struct kvm *kvm, int vcpu_fd,
			 struct error *err);
/* Passes over one that this host lacks, if the guest had left it at zero. */
MUST_CHECK int msrs_load(const struct msr_list *list, int vcpu_fd, struct error *err);
/* NULL if it is not in the list. */
struct kvm_msr_entry *msrs_find(struct msr_list *list, uint32_t index);
