/* Changes to the CPU that a guest is shown, as in Firecracker's custom CPU templates. */
#pragma once

#include "base/formats/state.h"

#define CPU_CAPABILITIES_MAX 64
#define CPU_MODIFIERS_MAX 256 /* of each kind */
#define CPUID_REGISTERS 4

/* The bits in `mask` are taken from `value`, and the others stay. */
struct bit_edit {
	uint64_t mask;
	uint64_t value;
};

struct capability_rule {
	uint32_t number;
	bool is_waived; /* the host need not have it; otherwise it must */
};

struct cpuid_modifier {
	uint32_t leaf;
	uint32_t subleaf;
	uint32_t flags;				    /* KVM's, for the entry */
	struct bit_edit registers[CPUID_REGISTERS]; /* EAX to EDX */
};

struct register_modifier {
	uint64_t address; /* an MSR's index, or KVM's id of an Arm register */
	struct bit_edit edit;
};

/* In each list, a later element overrides an earlier one. */
struct cpu_config {
	unsigned int capability_count;
	unsigned int cpuid_count;
	unsigned int msr_count;
	unsigned int reg_count;
	bool has_vcpu_features;
	struct capability_rule capabilities[CPU_CAPABILITIES_MAX];
	struct cpuid_modifier cpuid[CPU_MODIFIERS_MAX];
	struct register_modifier msrs[CPU_MODIFIERS_MAX];
	struct register_modifier regs[CPU_MODIFIERS_MAX];
};

extern const struct state_field cpu_config_state[];

static inline uint64_t bit_edit_apply(struct bit_edit edit, uint64_t bits)
{
	return (bits & ~edit.mask) | (edit.value & edit.mask);
}

/* Takes NULL for no configuration. */
bool cpu_config_waives(const struct cpu_config *config, uint32_t capability);
