#include "vmm/aarch64/registers.h"

#include <errno.h>

#include "base/text.h"

#define ID_REGISTER(crm, op2) ARM64_SYS_REG(3, 0, 0, crm, op2)
#define FIELD_BITS 4

/* The names of the four-bit fields, from the lowest, as in the architecture's manual. */
static const struct id_register {
	uint64_t id;
	const char *name;
	const char *fields;
} id_registers[] = {
	{ ID_REGISTER(4, 0), "ID_AA64PFR0",
	  "EL0 EL1 EL2 EL3 FP AdvSIMD GIC RAS SVE SEL2 MPAM AMU DIT RME CSV2 CSV3" },
	{ ID_REGISTER(4, 1), "ID_AA64PFR1",
	  "BT SSBS MTE RAS_frac MPAM_frac - SME RNDR_trap CSV2_frac NMI MTE_frac GCS THE MTEX DF2 PFAR" },
	{ ID_REGISTER(5, 0), "ID_AA64DFR0",
	  "DebugVer TraceVer PMUVer BRPs PMSS WRPs SEBEP CTX_CMPs PMSVer DoubleLock TraceFilt "
	  "TraceBuffer MTPMU BRBE ExtTrcBuff HPMN0" },
	{ ID_REGISTER(6, 0), "ID_AA64ISAR0",
	  "- AES SHA1 SHA2 CRC32 Atomic TME RDM SHA3 SM3 SM4 DP FHM TS TLB RNDR" },
	{ ID_REGISTER(6, 1), "ID_AA64ISAR1",
	  "DPB APA API JSCVT FCMA LRCPC GPA GPI FRINTTS SB SPECRES BF16 DGH I8MM XS LS64" },
	{ ID_REGISTER(6, 2), "ID_AA64ISAR2",
	  "WFxT RPRES GPA3 APA3 MOPS BC PAC_frac CLRBHB SYSREG_128 SYSINSTR_128 PRFMSLC PCDPHINT "
	  "RPRFM CSSC LUT ATS1A" },
	{ ID_REGISTER(7, 0), "ID_AA64MMFR0",
	  "PARange ASIDBits BigEnd SNSMem BigEndEL0 TGran16 TGran64 TGran4 TGran16_2 TGran64_2 "
	  "TGran4_2 ExS - - FGT ECV" },
	{ ID_REGISTER(7, 1), "ID_AA64MMFR1",
	  "HAFDBS VMIDBits VH HPDS LO PAN SpecSEI XNX TWED ETS HCX AFP nTLBPA TIDCP1 CMOW ECBHB" },
	{ ID_REGISTER(7, 2), "ID_AA64MMFR2",
	  "CnP UAO LSM IESB VARange CCIDX NV ST AT IDS FWB - TTL BBM EVT E0PD" },
};

/* These name the model and promise no feature. KVM may not let them change. */
static const uint64_t model_registers[] = {
	ID_REGISTER(0, 0),	      /* MIDR */
	ID_REGISTER(0, 6),	      /* REVIDR */
	ARM64_SYS_REG(3, 1, 0, 0, 7), /* AIDR */
};

static int transfer(int vcpu_fd, unsigned long request, uint64_t id, const uint64_t *value)
{
	if (KVM_REG_SIZE(id) > MEMBER_SIZE(struct saved_register, value)) {
		errno = EOVERFLOW;
		return -1;
	}
	return ioctl(vcpu_fd, request, &(struct kvm_one_reg){ id, (uintptr_t)value });
}

int register_set(int vcpu_fd, uint64_t id, uint64_t value, struct error *err)
{
	if (transfer(vcpu_fd, KVM_SET_ONE_REG, id, &value) < 0)
		return error_errno(err, "cannot set register %#jx", (uintmax_t)id);
	return 0;
}

int registers_save(struct register_list *list, int vcpu_fd, struct error *err)
{
	struct {
		uint64_t count;
		uint64_t ids[REGISTERS_MAX];
	} listed = { REGISTERS_MAX };

	if (kvm_call(vcpu_fd, KVM_GET_REG_LIST, &listed, err) < 0)
		return -1;
	for (list->count = 0; list->count < listed.count; list->count++) {
		struct saved_register *saved = &list->entries[list->count];

		*saved = (struct saved_register){ listed.ids[list->count] };
		if (transfer(vcpu_fd, KVM_GET_ONE_REG, saved->id, saved->value) < 0)
			return error_errno(err, "cannot read register %#jx", (uintmax_t)saved->id);
	}
	return 0;
}

static bool is_counter(uint64_t id)
{
	return id == KVM_REG_ARM_TIMER_CNT || id == KVM_REG_ARM_PTIMER_CNT;
}

static bool describes_model(uint64_t id)
{
	ARRAY_FOR_EACH(model, model_registers)
		if (id == *model)
			return true;
	return (id & KVM_REG_ARM_COPROC_MASK) == KVM_REG_ARM_DEMUX; /* the sizes of its caches */
}

static int name_fields(const struct id_register *reg, uint64_t differences, const char *lead,
		       struct error *err)
{
	char names[256] = "";

	for (const char *name = reg->fields; *name; differences >>= FIELD_BITS) {
		int length = (int)strcspn(name, " ");

		if (differences & (BIT(FIELD_BITS) - 1))
			text_append(names, sizeof(names), " %s.%.*s", reg->name, length, name);
		name += length + (name[length] == ' ');
	}
	return error_set(err, "%s:%s", lead, names);
}

/* Of an ID register, the error is `lead` and the fields that differ from this host's. */
static int explain_refusal(int vcpu_fd, const struct saved_register *refused, const char *lead,
			   struct error *err)
{
	uint64_t here[2] = { 0 };

	error_errno(err, "KVM refuses %#jx for register %#jx", (uintmax_t)refused->value[0],
		    (uintmax_t)refused->id);
	ARRAY_FOR_EACH(reg, id_registers)
		if (reg->id == refused->id &&
		    transfer(vcpu_fd, KVM_GET_ONE_REG, reg->id, here) == 0)
			return name_fields(reg, here[0] ^ refused->value[0], lead, err);
	return -1;
}

int register_modify(int vcpu_fd, const struct register_modifier *modifier, struct error *err)
{
	struct saved_register reg = { modifier->address };

	if (transfer(vcpu_fd, KVM_GET_ONE_REG, reg.id, reg.value) < 0)
		return error_set(err, "a guest on this host has no register %#jx",
				 (uintmax_t)reg.id);
	if (KVM_REG_SIZE(reg.id) == sizeof(uint32_t) && modifier->edit.mask > UINT32_MAX)
		return error_set(err, "register %#jx has only 32 bits", (uintmax_t)reg.id);
	reg.value[0] = bit_edit_apply(modifier->edit, reg.value[0]);
	if (transfer(vcpu_fd, KVM_SET_ONE_REG, reg.id, reg.value) < 0)
		return explain_refusal(vcpu_fd, &reg, "this host's KVM refuses these changes", err);
	return 0;
}

static int load_register(int vcpu_fd, const struct saved_register *saved, struct error *err)
{
	if (transfer(vcpu_fd, KVM_SET_ONE_REG, saved->id, saved->value) == 0)
		return 0;
	/* A newer kernel lists more registers. A guest that never used one has left it zero. */
	if (describes_model(saved->id) || (errno == ENOENT && !saved->value[0] && !saved->value[1]))
		return 0;
	return explain_refusal(vcpu_fd, saved,
			       "this host lacks CPU features as the guest was shown them", err);
}

int registers_load(const struct register_list *list, int vcpu_fd, bool is_first, struct error *err)
{
	const struct saved_register *end = list->entries + list->count;

	/* A timer is compared with its counter as it is loaded, so the counters go first. */
	for (const struct saved_register *saved = list->entries; is_first && saved < end; saved++)
		if (is_counter(saved->id) && load_register(vcpu_fd, saved, err) < 0)
			return -1;
	for (const struct saved_register *saved = list->entries; saved < end; saved++)
		if (!is_counter(saved->id) && load_register(vcpu_fd, saved, err) < 0)
			return -1;
	return 0;
}
