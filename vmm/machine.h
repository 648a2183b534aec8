/* The parts of a machine, and the steps by which it is put together. For vmm/ alone. */
#pragma once

#include "devices/boot_timer.h"
#include "devices/serial.h"
#include "vmm/bus.h"
#include "vmm/kvm.h"
#include "vmm/ram.h"
#include "vmm/slots.h"
#include "vmm/snapshot/stamps.h"
#include "vmm/vcpu.h"
#include "vmm/vm.h"

struct vm {
	struct vm_spec *spec;
	struct vm_host *host;
	bool paused;

	struct kvm kvm;
	struct ram ram;
	struct vcpu_set vcpus;
	struct arch_machine *arch;

	struct bus mmio;
	struct slot_set slots;
	struct serial serial;
	int serial_irq_fd;
	struct boot_timer boot_timer;
	int generation_irq_fd;

	struct stamps stamps;
	bool stamp_is_spent; /* a snapshot has the newest one */
	bool is_saving;

	struct power_line power;
	atomic_bool has_ended;
	_Atomic enum vm_end end;
	int end_fd;
	struct watch end_watch;
};

/* A machine with RAM, all zeroes, and nothing else. Returns NULL after a failure. */
MUST_CHECK struct vm *machine_create(struct vm_spec *spec, struct vm_host *host, struct error *err);
/* Adds KVM's side of it, the devices, and the vCPUs, whose threads start paused. */
MUST_CHECK int machine_build(struct vm *vm, struct error *err);
/* Starts the devices' threads, paused. On success every thread has its final filter. */
MUST_CHECK int machine_start(struct vm *vm, struct error *err);
/* Undoes those three, however far they got, for a machine that has never run. */
void machine_abandon(struct vm *vm);

/*
 * Writes a new stamp and a new generation id (VMGenID) to RAM. Once it is told of the second, Linux
 * reseeds its random number generator, so that clones do not share a stream.
 */
void machine_renew_identity(struct vm *vm);
MUST_CHECK int machine_announce_identity(struct vm *vm, struct error *err);
/* The process is not told of the machine's end until a snapshot that has begun is finished. */
void machine_set_saving(struct vm *vm, bool is_saving);

/* Any thread may end the machine, and the first to do so gives the reason. */
void machine_end(struct vm *vm, enum vm_end end);
PRINTF(2, 3) void machine_fault(struct vm *vm, const char *format, ...);
