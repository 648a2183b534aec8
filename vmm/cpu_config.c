#include "vmm/cpu_config.h"

static const struct state_field edit_state[] = {
	STATE_UINT(1, struct bit_edit, mask),
	STATE_UINT(2, struct bit_edit, value),
	STATE_END,
};

static const struct state_field capability_state[] = {
	STATE_UINT(1, struct capability_rule, number),
	STATE_BOOL(2, struct capability_rule, is_waived),
	STATE_END,
};

static const struct state_field cpuid_state[] = {
	STATE_UINT(1, struct cpuid_modifier, leaf),
	STATE_UINT(2, struct cpuid_modifier, subleaf),
	STATE_UINT(3, struct cpuid_modifier, flags),
	STATE_STRUCT(4, struct cpuid_modifier, registers[0], edit_state),
	STATE_STRUCT(5, struct cpuid_modifier, registers[1], edit_state),
	STATE_STRUCT(6, struct cpuid_modifier, registers[2], edit_state),
	STATE_STRUCT(7, struct cpuid_modifier, registers[3], edit_state),
	STATE_END,
};

/* What the modifiers of registers did is in the vCPUs' state. */
const struct state_field cpu_config_state[] = {
	STATE_ARRAY(1, struct cpu_config, capabilities, capability_count, capability_state),
	STATE_ARRAY(2, struct cpu_config, cpuid, cpuid_count, cpuid_state),
	STATE_END,
};

bool cpu_config_waives(const struct cpu_config *config, uint32_t capability)
{
	for (unsigned int i = config ? config->capability_count : 0; i--;)
		if (config->capabilities[i].number == capability)
			return config->capabilities[i].is_waived;
	return false;
}
