#include "vmm/x86_64/modifiers.h"

#include <string.h>

#include "base/log.h"
#include "vmm/x86_64/cpu_features.h"
#include "vmm/x86_64/msr.h"

#define MSR_ARCH_CAPABILITIES 0x10a

static uint32_t *register_of(struct kvm_cpuid_entry2 *entry, unsigned int index)
{
	return (uint32_t *[CPUID_REGISTERS]){ &entry->eax, &entry->ebx, &entry->ecx,
					      &entry->edx }[index];
}

static bool sets_a_bit(const struct cpuid_modifier *modifier)
{
	ARRAY_FOR_EACH(edit, modifier->registers)
		if (bit_edit_apply(*edit, 0))
			return true;
	return false;
}

static int modify_leaf(const struct cpuid_modifier *modifier, struct cpuid *cpuid,
		       struct error *err)
{
	struct kvm_cpuid_entry2 *entry = cpuid_find(cpuid, modifier->leaf, modifier->subleaf);

	/* A configuration for a fleet has to hide features of which its older hosts never heard. */
	if (!entry && !sets_a_bit(modifier) &&
	    (cpu_features_are_in(modifier->leaf, modifier->subleaf) ||
	     cpuid_describes_amx(modifier->leaf, modifier->subleaf)))
		return 0;
	if (!entry)
		return error_set(err, "cpuid_modifiers: this host has no leaf %#x, subleaf %#x",
				 modifier->leaf, modifier->subleaf);
	entry->flags = modifier->flags;
	for (unsigned int i = 0; i < CPUID_REGISTERS; i++)
		*register_of(entry, i) =
			(uint32_t)bit_edit_apply(modifier->registers[i], *register_of(entry, i));
	return 0;
}

static int check_nothing_hidden_is_shown(const struct cpuid *cpuid, struct error *err)
{
	struct cpuid allowed = *cpuid;

	cpuid_hide(&allowed);
	for (uint32_t i = 0; i < cpuid->count; i++)
		if (memcmp(&allowed.entries[i], &cpuid->entries[i], sizeof(cpuid->entries[i])) != 0)
			return error_set(err,
					 "cpuid_modifiers: leaf %#x shows nested virtualisation, "
					 "performance counters or AMX, which are not supported",
					 cpuid->entries[i].function);
	return 0;
}

int modifiers_apply_to_cpuid(const struct cpu_config *config, struct cpuid *cpuid,
			     struct error *err)
{
	if (!config)
		return 0;

	struct cpuid available = *cpuid;
	struct error lacking;

	for (unsigned int i = 0; i < config->cpuid_count; i++)
		if (modify_leaf(&config->cpuid[i], cpuid, err) < 0)
			return -1;
	if (check_nothing_hidden_is_shown(cpuid, err) < 0)
		return -1;
	if (cpu_features_check(cpuid, &available, &lacking) < 0)
		log_warn("cpuid_modifiers: %s", lacking.message);
	return 0;
}

static int modify_msr(const struct register_modifier *modifier, struct msr_list *saved, int vcpu_fd,
		      struct error *err)
{
	uint32_t index = (uint32_t)modifier->address;
	struct kvm_msr_entry *msr = msrs_find(saved, index);

	if (!msr)
		return error_set(err, "a guest on this host has no MSR %#x", index);
	msr->data = bit_edit_apply(modifier->edit, msr->data);
	return msr_set(vcpu_fd, msr->index, msr->data, err);
}

int modifiers_apply_to_msrs(const struct cpu_config *config, struct cpuid *cpuid,
			    const struct kvm *kvm, int vcpu_fd, struct error *err)
{
	struct msr_list saved;

	if (!config)
		return 0;
	if (msrs_save(&saved, kvm, vcpu_fd, err) < 0)
		return -1;

	/* Even unseen by the guest, it would tie a snapshot to hosts with the same immunities. */
	struct register_modifier clear = { MSR_ARCH_CAPABILITIES, { .mask = UINT64_MAX } };

	if (!cpu_features_have_arch_capabilities(cpuid) &&
	    msrs_find(&saved, MSR_ARCH_CAPABILITIES) &&
	    modify_msr(&clear, &saved, vcpu_fd, err) < 0)
		return -1;
	for (unsigned int i = 0; i < config->msr_count; i++)
		if (modify_msr(&config->msrs[i], &saved, vcpu_fd, err) < 0)
			return error_prefix(err, "msr_modifiers");
	return 0;
}

void modifiers_add_forced_bits(const struct cpu_config *config, struct cpuid *cpuid)
{
	for (unsigned int i = 0; config && i < config->cpuid_count; i++) {
		const struct cpuid_modifier *modifier = &config->cpuid[i];
		struct kvm_cpuid_entry2 *entry =
			cpuid_find(cpuid, modifier->leaf, modifier->subleaf);

		for (unsigned int reg = 0; entry && reg < CPUID_REGISTERS; reg++)
			*register_of(entry, reg) |=
				(uint32_t)bit_edit_apply(modifier->registers[reg], 0);
	}
}
