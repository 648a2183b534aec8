#include "vmm/x86_64/msr.h"

#include <string.h>

#define KVM_LIST_MAX 1024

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

struct msr_range {
	uint32_t first, last;
};

/* These belong to features that the guest is never shown. KVM lists most of them all the same. */
static const struct msr_range hidden[] = {
	{ 0xc1, 0xc8 },		    /* performance counters, */
	{ 0x186, 0x197 },	    /* what they count, */
	{ 0x309, 0x396 },	    /* and their controls */
	{ 0x3f1, 0x3f7 },	    /* event sampling */
	{ 0x600, 0x600 },	    /* its buffer */
	{ 0x480, 0x492 },	    /* VMX */
	{ 0x40000000, 0x400001ff }, /* Hyper-V */
	{ 0xc0000080, 0xc0000080 }, /* SVM's switch, in EFER, which is saved among the `sregs` */
	{ 0xc0000104, 0xc0000104 }, /* SVM's TSC ratio */
	{ 0xc0000300, 0xc0000303 }, /* AMD's performance counters, in three places */
	{ 0xc0010000, 0xc0010007 },
	{ 0xc0010200, 0xc001020b },
	{ 0xc0010117, 0xc0010117 }, /* SVM's save area */
};

/* KVM keeps these for the guest, but does not list them. */
static const struct msr_range unlisted[] = {
	{ 0x200, 0x20f }, /* MTRRs: variable, */
	{ 0x250, 0x250 }, /* fixed, */
	{ 0x258, 0x259 }, { 0x268, 0x26f }, { MSR_MTRR_DEFAULT_TYPE, MSR_MTRR_DEFAULT_TYPE },
};

static bool is_hidden(uint32_t index)
{
	ARRAY_FOR_EACH(range, hidden)
		if (index >= range->first && index <= range->last)
			return true;
	return false;
}

struct kvm_msr_entry *msrs_find(struct msr_list *list, uint32_t index)
{
	for (struct kvm_msr_entry *e = list->entries; e < list->entries + list->count; e++)
		if (e->index == index)
			return e;
	return NULL;
}

/* False if the list is full. */
static bool add(struct msr_list *list, uint32_t index)
{
	if (is_hidden(index) || msrs_find(list, index))
		return true;
	if (list->count == MSRS_MAX)
		return false;
	list->entries[list->count++] = (struct kvm_msr_entry){ .index = index };
	return true;
}

static int list_indexes(struct msr_list *list, const struct kvm *kvm, struct error *err)
{
	struct {
		uint32_t count;
		uint32_t indexes[KVM_LIST_MAX];
	} listed = { KVM_LIST_MAX };
	bool fits = true;

	if (kvm_call(kvm->system_fd, KVM_GET_MSR_INDEX_LIST, &listed, err) < 0)
		return -1;
	/* KVM arms the deadline against the current TSC, so the TSC has to be restored first. */
	*list = (struct msr_list){ .count = 1, .entries = { { .index = MSR_TSC } } };
	for (uint32_t i = 0; i < listed.count; i++)
		fits &= add(list, listed.indexes[i]);
	ARRAY_FOR_EACH(range, unlisted)
		for (uint32_t index = range->first; index <= range->last; index++)
			fits &= add(list, index);
	return fits ? 0 : error_set(err, "KVM has more than %d MSRs to save", MSRS_MAX);
}

static void drop_first(struct msr_list *list, uint32_t count)
{
	list->count -= count;
	memmove(list->entries, list->entries + count, list->count * sizeof(list->entries[0]));
}

int msrs_save(struct msr_list *list, const struct kvm *kvm, int vcpu_fd, struct error *err)
{
	struct msr_list rest;

	if (list_indexes(&rest, kvm, err) < 0)
		return -1;
	/* KVM stops at a register that this vCPU does not have, and that holds nothing to save. */
	for (list->count = 0; rest.count;) {
		int done = kvm_call(vcpu_fd, KVM_GET_MSRS, &rest, err);

		if (done < 0)
			return -1;
		memcpy(list->entries + list->count, rest.entries, done * sizeof(rest.entries[0]));
		list->count += (uint32_t)done;
		drop_first(&rest, MIN((uint32_t)done + 1, rest.count));
	}
	return 0;
}

static bool is_as_good_as_set(int vcpu_fd, const struct kvm_msr_entry *refused)
{
	uint64_t value;

	if (msr_get(vcpu_fd, refused->index, &value, &(struct error){ 0 }) < 0)
		value = 0;
	return value == refused->data;
}

int msrs_load(const struct msr_list *list, int vcpu_fd, struct error *err)
{
	struct msr_list rest = *list;

	for (uint32_t i = 0; i < list->count; i++)
		if (is_hidden(list->entries[i].index))
			return error_set(err, "MSR %#x has no place in a snapshot",
					 list->entries[i].index);
	while (rest.count) {
		int done = kvm_call(vcpu_fd, KVM_SET_MSRS, &rest, err);

		if (done < 0)
			return -1;
		if ((uint32_t)done == rest.count)
			break;
		if (!is_as_good_as_set(vcpu_fd, &rest.entries[done]))
			return error_set(err, "KVM refuses %#jx for MSR %#x",
					 (uintmax_t)rest.entries[done].data,
					 rest.entries[done].index);
		drop_first(&rest, (uint32_t)done + 1);
	}
	return 0;
}
