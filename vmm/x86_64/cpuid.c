/* Leaves and bits are those of Intel's manual, volume 2A, and AMD's, volume 3, appendix E. */
#include "vmm/x86_64/cpuid.h"

#include <cpuid.h>

#include "base/checked.h"

enum {
	LEAF_VENDOR = 0x0,
	LEAF_FEATURES = 0x1,
	LEAF_INTEL_CACHES = 0x4,
	LEAF_MORE_FEATURES = 0x7,
	LEAF_INTEL_COUNTERS = 0xa,
	LEAF_TOPOLOGY = 0xb,
	LEAF_XSAVE = 0xd,
	LEAF_AMX_TILES = 0x1d,
	LEAF_AMX_MULTIPLIER = 0x1e,
	LEAF_TOPOLOGY_V2 = 0x1f,
};

#define LEAF_EXTENDED_FEATURES 0x80000001
#define LEAF_BRAND 0x80000002
#define LEAF_AMD_L1_CACHE 0x80000005
#define LEAF_SIZES 0x80000008
#define LEAF_AMD_SVM 0x8000000a
#define LEAF_AMD_CACHES 0x8000001d
#define LEAF_AMD_TOPOLOGY 0x8000001e
#define LEAF_AMD_COUNTERS 0x80000022

#define FEATURE_HTT BIT(28)	     /* of EDX */
#define FEATURE_TSC_DEADLINE BIT(24) /* of ECX, as the next two */
#define FEATURE_HYPERVISOR BIT(31)
#define FEATURE_AMD_TOPOLOGY BIT(22)

/* Components of the XSAVE area: each is a bit of that leaf's EAX, and a subleaf. */
#define XSAVE_TILE_CONFIG 17
#define XSAVE_TILE_DATA 18

#define ALL UINT32_MAX

/* Bits of subleaf 0 that the guest is not shown. */
static const struct hidden {
	uint32_t leaf, eax, ebx, ecx, edx;
} hidden[] = {
	/* Nested virtualisation: its state is not saved, and it is the host's widest surface. */
	{ LEAF_FEATURES, .ecx = BIT(5) },
	{ LEAF_EXTENDED_FEATURES, .ecx = BIT(2) },
	{ LEAF_AMD_SVM, ALL, ALL, ALL, ALL },
	/* Performance counters, which would let a guest watch its neighbours. */
	{ LEAF_FEATURES, .ecx = BIT(2) | BIT(15), .edx = BIT(21) },
	{ LEAF_MORE_FEATURES, .edx = BIT(19) },
	{ LEAF_INTEL_COUNTERS, ALL, ALL, ALL, ALL },
	{ LEAF_EXTENDED_FEATURES, .ecx = BIT(23) },
	{ LEAF_AMD_COUNTERS, ALL, ALL, ALL, ALL },
	/* AMX, for whose registers the monitor has not asked the host. */
	{ LEAF_MORE_FEATURES, .edx = BIT(22) | BIT(24) | BIT(25) },
	/* Before Linux 6.4, KVM lists the first alone. A guest that enables only that faults. */
	{ LEAF_XSAVE, .eax = BIT(XSAVE_TILE_CONFIG) | BIT(XSAVE_TILE_DATA) },
};

/* KVM leaves these blank, and they reveal nothing that the family and model do not. */
static const uint32_t from_host[] = { LEAF_BRAND, LEAF_BRAND + 1, LEAF_BRAND + 2,
				      LEAF_AMD_L1_CACHE };

struct kvm_cpuid_entry2 *cpuid_find(struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf)
{
	for (struct kvm_cpuid_entry2 *e = cpuid->entries; e < cpuid->entries + cpuid->count; e++)
		if (e->function == leaf && e->index == subleaf)
			return e;
	return NULL;
}

int cpuid_check_reach(struct cpuid *cpuid, const struct guest_mem *mem, struct error *err)
{
	const struct guest_region *last = &mem->regions[mem->region_count - 1];
	const struct kvm_cpuid_entry2 *sizes = cpuid_find(cpuid, LEAF_SIZES, 0);
	unsigned int bits = sizes ? sizes->eax & 0x3f : 36;

	if (!range_fits(last->address, last->size, BIT(bits)))
		return error_set(err, "mem_size_mib: %ju MiB do not fit the CPU's %u-bit addresses",
				 (uintmax_t)(mem->size / MIB), bits);
	return 0;
}

/* KVM lists only the first level of a topology leaf, and leaves the rest to the monitor. */
static void add_topology_levels(struct cpuid *cpuid, uint32_t leaf)
{
	if (!cpuid_find(cpuid, leaf, 0))
		return;
	for (uint32_t level = 1; level <= 2 && cpuid->count < CPUID_ENTRIES_MAX; level++)
		if (!cpuid_find(cpuid, leaf, level))
			cpuid->entries[cpuid->count++] = (struct kvm_cpuid_entry2){
				.function = leaf,
				.index = level,
				.flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
			};
}

static void add_emulated_features(struct cpuid *cpuid)
{
	struct kvm_cpuid_entry2 *e = cpuid_find(cpuid, LEAF_FEATURES, 0);

	if (e)
		e->ecx |= FEATURE_HYPERVISOR | FEATURE_TSC_DEADLINE;
	e = cpuid_find(cpuid, LEAF_EXTENDED_FEATURES, 0);
	if (e && cpuid_find(cpuid, LEAF_AMD_TOPOLOGY, 0))
		e->ecx |= FEATURE_AMD_TOPOLOGY;
}

void cpuid_hide(struct cpuid *cpuid)
{
	ARRAY_FOR_EACH(bits, hidden) {
		struct kvm_cpuid_entry2 *e = cpuid_find(cpuid, bits->leaf, 0);

		if (!e)
			continue;
		e->eax &= ~bits->eax;
		e->ebx &= ~bits->ebx;
		e->ecx &= ~bits->ecx;
		e->edx &= ~bits->edx;
	}
}

static const struct kvm_cpuid_entry2 *first_of_leaf(const struct cpuid *cpuid, uint32_t leaf)
{
	for (uint32_t i = 0; i < cpuid->count; i++)
		if (cpuid->entries[i].function == leaf)
			return &cpuid->entries[i];
	return NULL;
}

/* KVM takes a leaf's first entry, whatever its subleaf, unless it goes by subleaves there. */
int cpuid_check_order(const struct cpuid *cpuid, struct error *err)
{
	ARRAY_FOR_EACH(bits, hidden) {
		const struct kvm_cpuid_entry2 *first = first_of_leaf(cpuid, bits->leaf);

		if (first && first->index)
			return error_set(err, "CPUID leaf %#x starts at subleaf %u", bits->leaf,
					 first->index);
	}
	return 0;
}

bool cpuid_describes_amx(uint32_t leaf, uint32_t subleaf)
{
	if (leaf == LEAF_XSAVE)
		return subleaf == XSAVE_TILE_CONFIG || subleaf == XSAVE_TILE_DATA;
	return leaf == LEAF_AMX_TILES || leaf == LEAF_AMX_MULTIPLIER;
}

int cpuid_for_guest(struct cpuid *cpuid, const struct kvm *kvm, const struct guest_mem *mem,
		    struct error *err)
{
	cpuid->count = CPUID_ENTRIES_MAX;
	if (kvm_call(kvm->system_fd, KVM_GET_SUPPORTED_CPUID, cpuid, err) < 0)
		return -1;

	cpuid_hide(cpuid);
	ARRAY_FOR_EACH(leaf, from_host) {
		struct kvm_cpuid_entry2 *e = cpuid_find(cpuid, *leaf, 0);

		if (e)
			__cpuid(*leaf, e->eax, e->ebx, e->ecx, e->edx);
	}
	add_emulated_features(cpuid);
	add_topology_levels(cpuid, LEAF_TOPOLOGY);
	add_topology_levels(cpuid, LEAF_TOPOLOGY_V2);
	return cpuid_check_reach(cpuid, mem, err);
}

static void set_bits(uint32_t *reg, unsigned int high, unsigned int low, uint32_t value)
{
	uint32_t mask = (uint32_t)(BIT(high + 1) - BIT(low));

	*reg = (*reg & ~mask) | (value << low & mask);
}

/* How many bits of an APIC id it takes to tell `count` things apart. */
static unsigned int id_bits(unsigned int count)
{
	return count > 1 ? 32 - (unsigned int)__builtin_clz(count - 1) : 0;
}

/* A core has its first two levels of cache to itself, and the package shares the third. */
static void place_cache(struct kvm_cpuid_entry2 *e, struct cpuid_topology topology)
{
	unsigned int level = e->eax >> 5 & 0x7;
	unsigned int sharers = level < 3 ? topology.threads_per_core : topology.vcpu_count;

	if (level == 0)
		return;
	set_bits(&e->eax, 25, 14, sharers - 1);
	if (e->function == LEAF_INTEL_CACHES)
		set_bits(&e->eax, 31, 26, topology.vcpu_count / topology.threads_per_core - 1);
}

/* Threads in a core, threads in the package, then the end of the list. */
static void place_level(struct kvm_cpuid_entry2 *e, struct cpuid_topology topology,
			unsigned int apic_id)
{
	unsigned int threads = e->index == 0 ? topology.threads_per_core :
			       e->index == 1 ? topology.vcpu_count :
					       0;

	e->flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX;
	e->eax = id_bits(threads);
	e->ebx = threads;
	e->ecx = (threads ? e->index + 1 : 0) << 8 | e->index;
	e->edx = apic_id;
}

static void place_entry(struct kvm_cpuid_entry2 *e, struct cpuid_topology topology,
			unsigned int apic_id, bool is_intel)
{
	switch (e->function) {
	case LEAF_FEATURES:
		set_bits(&e->ebx, 31, 24, apic_id);
		set_bits(&e->ebx, 23, 16,
			 is_intel ? 1U << id_bits(topology.vcpu_count) : topology.vcpu_count);
		e->edx = topology.vcpu_count > 1 ? e->edx | FEATURE_HTT : e->edx & ~FEATURE_HTT;
		break;
	case LEAF_INTEL_CACHES:
	case LEAF_AMD_CACHES:
		place_cache(e, topology);
		break;
	case LEAF_TOPOLOGY:
	case LEAF_TOPOLOGY_V2:
		place_level(e, topology, apic_id);
		break;
	case LEAF_SIZES:
		if (!is_intel)
			e->ecx = id_bits(topology.vcpu_count) << 12 | (topology.vcpu_count - 1);
		break;
	case LEAF_AMD_TOPOLOGY:
		e->eax = apic_id;
		e->ebx = (topology.threads_per_core - 1) << 8 | apic_id / topology.threads_per_core;
		e->ecx = 0;
		break;
	default:
		break;
	}
}

void cpuid_place(struct cpuid *cpuid, struct cpuid_topology topology, unsigned int apic_id)
{
	const struct kvm_cpuid_entry2 *vendor = cpuid_find(cpuid, LEAF_VENDOR, 0);
	bool is_intel = vendor && vendor->ebx == signature_INTEL_ebx;

	for (uint32_t i = 0; i < cpuid->count; i++)
		place_entry(&cpuid->entries[i], topology, apic_id, is_intel);
}
