#include "vmm/x86_64/msr.h"

/* A struct kvm_msrs with one entry. KVM's calls return how many entries they got through. */
struct one_msr {
	uint32_t count;
	uint32_t padding;
	struct kvm_msr_entry entry;
};

int msr_get(int vcpu_fd, uint32_t index, uint64_t *value, struct error *err)
{
	struct one_msr msr = { .count = 1, .entry.index = index };
	int done = kvm_call(vcpu_fd, KVM_GET_MSRS, &msr, err);

	*value = msr.entry.data;
	return done == 0 ? error_set(err, "KVM cannot read MSR %#x", index) : done;
}

int msr_set(int vcpu_fd, uint32_t index, uint64_t value, struct error *err)
{
	struct one_msr msr = { .count = 1, .entry = { .index = index, .data = value } };
	int done = kvm_call(vcpu_fd, KVM_SET_MSRS, &msr, err);

	return done == 0 ? error_set(err, "KVM refuses %#jx for MSR %#x", (uintmax_t)value, index) :
			   done;
}
