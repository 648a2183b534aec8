/* A sandbox: a jailed monitor, and in it a Linux guest that runs the agent. */
#pragma once

#include "sandbox/monitor.h"

#define SANDBOX_CPUS_MAX 32
/* With much less, the kernel dies before it has a console to say so on. */
#define SANDBOX_MEMORY_MIN_MIB 48

struct sandbox_spec {
	uint64_t cpus;
	uint64_t memory_mib;
};

struct sandbox {
	struct sandbox_spec spec;
	struct monitor monitor;
	uint64_t boot_timeout_ms;
};

/*
 * Boots one, and returns a connection to its agent. The `interrupts` are as in monitor.h. Call
 * sandbox_destroy() even after a failure.
 */
MUST_CHECK int sandbox_boot(struct sandbox *sandbox, const struct sandbox_spec *spec,
			    struct loop *loop, const sigset_t *interrupts, struct error *err);
void sandbox_destroy(struct sandbox *sandbox);

/* After losing the agent: if the guest or the monitor has died, replaces the error with why. */
void sandbox_explain_loss(struct sandbox *sandbox, struct error *err);
