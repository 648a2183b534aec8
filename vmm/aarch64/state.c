/* KVM's part of a snapshot. KVM checks each register as it is set. */
#include <string.h>

#include "vmm/aarch64/board.h"
#include "vmm/aarch64/gic.h"
#include "vmm/aarch64/registers.h"
#include "vmm/arch.h"
#include "vmm/machine.h"
#include "vmm/snapshot.h"

enum {
	RECORD_PLATFORM = 1,
	RECORD_VCPU, /* one for each */
	RECORD_GIC,
	RECORD_RTC,
};

struct platform_state {
	uint64_t counter_hz;
};

static const struct state_field platform_fields[] = {
	STATE_UINT(1, struct platform_state, counter_hz),
	STATE_END,
};

struct vcpu_state {
	struct kvm_mp_state mp_state;
	struct kvm_vcpu_events events;
	struct register_list registers;
};

static const struct state_field vcpu_fields[] = {
	STATE_BYTES(1, struct vcpu_state, registers.entries, registers.count),
	STATE_BLOB(2, struct vcpu_state, mp_state),
	STATE_BLOB(3, struct vcpu_state, events),
	STATE_END,
};

/* A guest reads the host's own, which nothing can scale. */
static uint64_t counter_hz(void)
{
	uint64_t hz;

	__asm__("mrs %0, cntfrq_el0" : "=r"(hz));
	return hz;
}

static int save_vcpu(const struct vcpu *vcpu, struct buf *out, struct error *err)
{
	struct vcpu_state state;

	if (kvm_call(vcpu->fd, KVM_GET_MP_STATE, &state.mp_state, err) < 0 ||
	    registers_save(&state.registers, vcpu->fd, err) < 0 ||
	    kvm_call(vcpu->fd, KVM_GET_VCPU_EVENTS, &state.events, err) < 0)
		return -1;
	state_save_record(out, RECORD_VCPU, vcpu_fields, &state);
	return 0;
}

static int load_vcpu(const struct vcpu *vcpu, struct state_reader *in, struct error *err)
{
	struct vcpu_state state;

	/* The list is large and mostly unused. */
	memset(&state, 0, offsetof(struct vcpu_state, registers.entries));
	if (state_load_record(in, RECORD_VCPU, vcpu_fields, &state, err) < 0 ||
	    registers_load(&state.registers, vcpu->fd, vcpu->index == 0, err) < 0 ||
	    kvm_call(vcpu->fd, KVM_SET_MP_STATE, &state.mp_state, err) < 0)
		return -1;
	return kvm_call(vcpu->fd, KVM_SET_VCPU_EVENTS, &state.events, err);
}

int arch_save(struct vm *vm, struct buf *out, struct error *err)
{
	state_save_record(out, RECORD_PLATFORM, platform_fields,
			  &(struct platform_state){ counter_hz() });
	FOR_EACH_VCPU(vcpu, &vm->vcpus)
		if (save_vcpu(vcpu, out, err) < 0)
			return error_prefix(err, "vCPU %u", vcpu->index);

	size_t begun = state_begin_record(out, RECORD_GIC);
	int result = gic_save(vm->arch->gic_fd, vm->vcpus.count, out, err);

	state_end_record(out, begun);
	state_save_record(out, RECORD_RTC, pl031_state, &vm->arch->rtc);
	return result;
}

int arch_check_restore(const struct snapshot_source *source, struct error *err)
{
	if (source->advance_clock)
		return error_set(err, "clock_realtime is supported on x86_64 only");
	return 0;
}

int arch_load(struct vm *vm, struct state_reader in, bool advance_clock, struct error *err)
{
	struct platform_state platform = { 0 };
	struct state_reader gic;

	if (state_load_record(&in, RECORD_PLATFORM, platform_fields, &platform, err) < 0)
		return -1;
	if (platform.counter_hz != counter_hz())
		return error_set(err, "the guest's counter runs at %ju Hz, and this host's at %ju",
				 (uintmax_t)platform.counter_hz, (uintmax_t)counter_hz());
	FOR_EACH_VCPU(vcpu, &vm->vcpus)
		if (load_vcpu(vcpu, &in, err) < 0)
			return error_prefix(err, "vCPU %u", vcpu->index);
	if (state_take_record(&in, RECORD_GIC, &gic, err) < 0 ||
	    gic_load(vm->arch->gic_fd, vm->vcpus.count, gic, err) < 0 ||
	    state_load_record(&in, RECORD_RTC, pl031_state, &vm->arch->rtc, err) < 0)
		return -1;
	return in.left ? error_set(err, "unknown records follow the clock's state") : 0;
}
