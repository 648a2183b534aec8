/* A running machine. Only the control thread calls these. */
#pragma once

#include "vmm/spec.h"

/* How a machine ended. */
enum vm_end {
	VM_END_RESET,
	VM_END_POWER_OFF,
	VM_END_FAULT, /* a triple fault, or an exit that cannot be handled; it has been logged */
};

/* What the process lends to the machine. */
struct vm_host {
	struct loop *control_loop;
	int console_in_fd; /* -1 if there is no input */
	int console_out_fd;
	struct bucket_config console_limit;
	bool seccomp;
	bool boot_timer;
	/* Runs once, on the control loop. The caller then exits: a machine is never taken down. */
	void (*ended)(struct vm_host *host, enum vm_end end);
	/* Ends the process from any thread, when the control thread may never run again. */
	void (*lost)(void);
};

struct vm;

/*
 * Builds the machine and sets it running. The spec and the host must outlive it. After a failure
 * it returns NULL, and the spec can be changed and used again.
 */
MUST_CHECK struct vm *vm_boot(struct vm_spec *spec, struct vm_host *host, struct error *err);

/* When this returns, no vCPU runs and no device does any work, or all do. */
void vm_set_paused(struct vm *vm, bool paused);
bool vm_is_paused(const struct vm *vm);
const struct ram *vm_ram(const struct vm *vm);

MUST_CHECK int vm_press_ctrl_alt_del(struct vm *vm, struct error *err);

/* Of all the vCPUs together. */
extern struct vcpu_counts {
	struct vcpu_exits {
		metric count;
		struct metric_span time;
	} io_in, io_out, mmio_read, mmio_write;
	metric failures;
	metric kvmclock_ctrl_fails;
} vcpu_counts;

extern const struct metric_field vcpu_metrics[];
