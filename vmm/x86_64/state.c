/*
 * KVM's part of a snapshot. The structures are the kernel's ABI and are stored as they are. KVM
 * checks each as it is set, but lets a monitor turn on features that the guest itself could not.
 */
#include "base/clock.h"
#include "vmm/arch.h"
#include "vmm/machine.h"
#include "vmm/x86_64/cpu_features.h"
#include "vmm/x86_64/modifiers.h"
#include "vmm/x86_64/msr.h"
#include "vmm/x86_64/pc.h"

/* KVM too takes frequencies this close for the same, as calibration differs by that much. */
#define TSC_TOLERANCE_PPM 250
#define TSC_FAR_AWAY BIT(48)

#define EFER_SVM_ENABLE BIT(12)

enum {
	RECORD_PLATFORM = 1,
	RECORD_VCPU, /* one for each */
};

struct platform_state {
	uint64_t kvmclock_ns;
	uint64_t realtime_ns; /* the host's, at the same moment */
	uint32_t tsc_khz;
	struct kvm_irqchip chips[KVM_NR_IRQCHIPS];
	struct i8042_registers keyboard;
};

static const struct state_field platform_fields[] = {
	STATE_UINT(1, struct platform_state, kvmclock_ns),
	STATE_UINT(2, struct platform_state, realtime_ns),
	STATE_UINT(3, struct platform_state, tsc_khz),
	STATE_BLOB(4, struct platform_state, chips[KVM_IRQCHIP_PIC_MASTER].chip.pic),
	STATE_BLOB(5, struct platform_state, chips[KVM_IRQCHIP_PIC_SLAVE].chip.pic),
	STATE_BLOB(6, struct platform_state, chips[KVM_IRQCHIP_IOAPIC].chip.ioapic),
	STATE_STRUCT(7, struct platform_state, keyboard, i8042_state),
	STATE_END,
};

struct vcpu_state {
	struct cpuid cpuid;
	struct kvm_mp_state mp_state;
	struct kvm_regs regs;
	struct kvm_sregs sregs;
	uint8_t xsave[sizeof(struct kvm_xsave)]; /* only AMX needs more */
	struct kvm_xcrs xcrs;
	struct kvm_debugregs debugregs;
	struct kvm_lapic_state lapic;
	struct msr_list msrs;
	struct kvm_vcpu_events events;
};

static const struct state_field vcpu_fields[] = {
	STATE_BYTES(1, struct vcpu_state, cpuid.entries, cpuid.count),
	STATE_BLOB(2, struct vcpu_state, mp_state),
	STATE_BLOB(3, struct vcpu_state, regs),
	STATE_BLOB(4, struct vcpu_state, sregs),
	STATE_BLOB(5, struct vcpu_state, xsave),
	STATE_BLOB(6, struct vcpu_state, xcrs),
	STATE_BLOB(7, struct vcpu_state, debugregs),
	STATE_BLOB(8, struct vcpu_state, lapic),
	STATE_BYTES(9, struct vcpu_state, msrs.entries, msrs.count),
	STATE_BLOB(10, struct vcpu_state, events),
	STATE_END,
};

/*
 * In the order of both saving and loading, between CPUID and the MSRs. Reading the first applies a
 * pending INIT or SIPI to the others, and the local APIC needs the base address that is in `sregs`.
 */
#define PART(name, member)                                                                   \
	{                                                                                    \
		KVM_GET_##name, KVM_SET_##name, offsetof(struct vcpu_state, member), #member \
	}

static const struct part {
	unsigned long get, set;
	size_t offset;
	const char *name;
} parts[] = {
	PART(MP_STATE, mp_state), PART(REGS, regs), PART(SREGS, sregs),
	PART(XSAVE, xsave),	  PART(XCRS, xcrs), PART(DEBUGREGS, debugregs),
	PART(LAPIC, lapic),
};

static int save_vcpu(const struct vcpu *vcpu, struct vcpu_state *state, struct error *err)
{
	state->cpuid.count = CPUID_ENTRIES_MAX;
	if (kvm_call(vcpu->fd, KVM_GET_CPUID2, &state->cpuid, err) < 0)
		return -1;
	ARRAY_FOR_EACH(part, parts)
		if (ioctl(vcpu->fd, part->get, (char *)state + part->offset) < 0)
			return error_errno(err, "cannot read its %s", part->name);
	if (msrs_save(&state->msrs, &vcpu->vm->kvm, vcpu->fd, err) < 0)
		return -1;
	return kvm_call(vcpu->fd, KVM_GET_VCPU_EVENTS, &state->events, err);
}

static int save_platform(struct vm *vm, struct platform_state *state, struct error *err)
{
	struct kvm_clock_data clock;
	int tsc_khz = kvm_call(vm->vcpus.all[0].fd, KVM_GET_TSC_KHZ, 0, err);

	if (tsc_khz < 0 || kvm_call(vm->kvm.vm_fd, KVM_GET_CLOCK, &clock, err) < 0)
		return -1;
	state->kvmclock_ns = clock.clock;
	state->realtime_ns = clock_ns(CLOCK_REALTIME);
	state->tsc_khz = (uint32_t)tsc_khz;
	state->keyboard = vm->arch->i8042.registers;
	for (uint32_t id = 0; id < KVM_NR_IRQCHIPS; id++) {
		state->chips[id].chip_id = id;
		if (kvm_call(vm->kvm.vm_fd, KVM_GET_IRQCHIP, &state->chips[id], err) < 0)
			return -1;
	}
	return 0;
}

int arch_save(struct vm *vm, struct buf *out, struct error *err)
{
	struct platform_state platform;
	struct vcpu_state state;

	if (save_platform(vm, &platform, err) < 0)
		return -1;
	state_save_record(out, RECORD_PLATFORM, platform_fields, &platform);
	FOR_EACH_VCPU(vcpu, &vm->vcpus) {
		memset(&state, 0, sizeof(state));
		if (save_vcpu(vcpu, &state, err) < 0)
			return error_prefix(err, "vCPU %u", vcpu->index);
		state_save_record(out, RECORD_VCPU, vcpu_fields, &state);
	}
	return 0;
}

/* What the vCPUs of a machine that is being restored have in common. */
struct restore {
	struct platform_state platform;
	struct cpuid available;
	uint64_t elapsed_ns; /* by which the guest's clocks are to advance */
};

static int set_tsc_frequency(int vcpu_fd, uint32_t saved_khz, struct cpuid *shown,
			     struct error *err)
{
	int host_khz = kvm_call(vcpu_fd, KVM_GET_TSC_KHZ, 0, err);

	if (host_khz < 0)
		return -1;
	if (labs((long)saved_khz - host_khz) * 1000000 <= (long)host_khz * TSC_TOLERANCE_PPM)
		return 0;
	if (saved_khz && ioctl(vcpu_fd, KVM_SET_TSC_KHZ, (unsigned long)saved_khz) == 0)
		return 0;
	if (cpu_features_have_steady_tsc(shown))
		return error_set(err,
				 "the guest was shown nonstop_tsc at %u kHz, "
				 "and this host lacks tsc_scaling to make that of its %d",
				 saved_khz, host_khz);
	/* The guest was promised no rate, and so keeps time by kvmclock. */
	log_warn("the guest's TSC goes from %u kHz to %d", saved_khz, host_khz);
	return kvm_call(vcpu_fd, KVM_SET_TSC_KHZ, host_khz, err);
}

static int load_msrs(const struct vcpu *vcpu, struct msr_list *msrs, const struct restore *restore,
		     struct error *err)
{
	struct kvm_msr_entry *tsc = msrs_find(msrs, MSR_TSC);
	struct kvm_msr_entry *deadline = msrs_find(msrs, MSR_TSC_DEADLINE);

	if (!tsc)
		return error_set(err, "its TSC is missing");
	/* Zero may mean that the timer has expired, and that KVM has yet to tell the local APIC. */
	if (deadline && !deadline->data)
		deadline->data = tsc->data;
	tsc->data += restore->elapsed_ns / NS_PER_MS * restore->platform.tsc_khz;

	/*
	 * KVM takes a TSC within a second of the last one written as a wish for that very one. That
	 * keeps the later vCPUs in step with the first, which must not be mistaken for a new one.
	 */
	if (vcpu->index == 0 && msr_set(vcpu->fd, MSR_TSC, tsc->data + TSC_FAR_AWAY, err) < 0)
		return -1;
	return msrs_load(msrs, vcpu->fd, err);
}

static int vet_features(struct vcpu_state *state, struct cpuid *available, struct error *err)
{
	/* This bit alone lets a guest use SVM, and only a recent KVM holds it against the CPUID. */
	if (state->sregs.efer & EFER_SVM_ENABLE)
		return error_set(err, "its EFER enables nested virtualisation");
	if (cpuid_check_order(&state->cpuid, err) < 0 ||
	    cpu_features_check(&state->cpuid, available, err) < 0)
		return -1;
	cpuid_hide(&state->cpuid);
	return 0;
}

static int load_vcpu(const struct vcpu *vcpu, struct vcpu_state *state, struct restore *restore,
		     struct error *err)
{
	if (vet_features(state, &restore->available, err) < 0 ||
	    set_tsc_frequency(vcpu->fd, restore->platform.tsc_khz, &state->cpuid, err) < 0 ||
	    kvm_call(vcpu->fd, KVM_SET_CPUID2, &state->cpuid, err) < 0)
		return -1;
	ARRAY_FOR_EACH(part, parts)
		if (ioctl(vcpu->fd, part->set, (char *)state + part->offset) < 0)
			return error_errno(err, "KVM refuses its %s", part->name);

	/* Setting the registers has discarded any pending exception, so events come last. */
	state->events.flags |= KVM_VCPUEVENT_VALID_NMI_PENDING | KVM_VCPUEVENT_VALID_SIPI_VECTOR;
	if (load_msrs(vcpu, &state->msrs, restore, err) < 0 ||
	    kvm_call(vcpu->fd, KVM_SET_VCPU_EVENTS, &state->events, err) < 0)
		return -1;
	arch_vcpu_paused(vcpu);
	return 0;
}

static int load_platform(struct vm *vm, struct restore *restore, struct error *err)
{
	struct platform_state *state = &restore->platform;
	struct kvm_clock_data clock = { .clock = state->kvmclock_ns + restore->elapsed_ns };

	if (kvm_call(vm->kvm.vm_fd, KVM_SET_CLOCK, &clock, err) < 0)
		return -1;
	for (uint32_t id = 0; id < KVM_NR_IRQCHIPS; id++) {
		state->chips[id].chip_id = id;
		if (kvm_call(vm->kvm.vm_fd, KVM_SET_IRQCHIP, &state->chips[id], err) < 0)
			return -1;
	}
	vm->arch->i8042.registers = state->keyboard;
	i8042_resume(&vm->arch->i8042);
	return 0;
}

/* Some hosts show a vCPU more than KVM says that it supports, so a vCPU is asked. */
static int find_available_features(struct vm *vm, struct cpuid *cpuid, struct error *err)
{
	int vcpu_fd = vm->vcpus.all[0].fd;

	if (cpuid_for_guest(cpuid, &vm->kvm, &vm->ram.mem, err) < 0 ||
	    kvm_call(vcpu_fd, KVM_SET_CPUID2, cpuid, err) < 0)
		return -1;
	cpuid->count = CPUID_ENTRIES_MAX;
	return kvm_call(vcpu_fd, KVM_GET_CPUID2, cpuid, err);
}

int arch_load(struct vm *vm, struct state_reader in, bool advance_clock, struct error *err)
{
	struct restore restore = { .platform.keyboard = vm->arch->i8042.registers };
	struct vcpu_state state;
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);

	if (state_load_record(&in, RECORD_PLATFORM, platform_fields, &restore.platform, err) < 0 ||
	    find_available_features(vm, &restore.available, err) < 0)
		return -1;
	modifiers_add_forced_bits(vm->spec->cpu, &restore.available);
	if (advance_clock && now_ns > restore.platform.realtime_ns)
		restore.elapsed_ns = now_ns - restore.platform.realtime_ns;

	FOR_EACH_VCPU(vcpu, &vm->vcpus) {
		memset(&state, 0, sizeof(state));
		if (state_load_record(&in, RECORD_VCPU, vcpu_fields, &state, err) < 0 ||
		    load_vcpu(vcpu, &state, &restore, err) < 0)
			return error_prefix(err, "vCPU %u", vcpu->index);
	}
	if (in.left)
		return error_set(err, "unknown records follow the last vCPU");
	return load_platform(vm, &restore, err);
}
