/*
 * A sandbox's machine: a jailed monitor, and in it a Linux guest that runs the agent. These wait as
 * monitor.h says, and one that fails because the guest or the monitor has died says why it did.
 */
#pragma once

#include "sandbox/keeper/monitor.h"
#include "sandbox/layers.h"
#include "sandbox/paths.h"

/* In the jail, beside the sandbox's own files. */
#define MACHINE_KERNEL "vmlinux"
#define MACHINE_INITRD "initrd.img"
#define MACHINE_VSOCK_SOCKET "vsock"

struct machine {
	struct entry *sandbox;
	struct loop *loop;
	/* For watches that the guest waits for, which cannot stand still while the keeper does. */
	struct loop background;
	struct watch background_watch;
	struct installation installation;
	uint64_t patience_ms;  /* for a boot, or any other answer of the guest's */
	uint64_t layers_max;   /* a disk with this many is merged */
	char cgroup[PATH_MAX]; /* from the hierarchy's root; empty for none */
	uid_t spare_uid;       /* see jail_spare_uid() */
	json_t *identities; /* of the installation's files, which a confined keeper cannot look at
			     */

	struct monitor monitor;
	struct layers layers;
	bool top_is_in_doubt; /* a snapshot that failed has added it */
	int spare_agent_fd;   /* see agent_await() */
};

/* Afterwards, even if it fails, machine_kill() can be called. */
MUST_CHECK int machine_init(struct machine *machine, struct entry *sandbox, struct loop *loop,
			    const sigset_t *interrupts, struct error *err);
/* Ends the monitor at once. The machine can then be started again. */
void machine_kill(struct machine *machine);

/* From the sandbox's disk. This and the next return once the agent listens. */
MUST_CHECK int machine_boot(struct machine *machine, struct error *err);
/* From the state and the memory that the sandbox has been given, which it then drops. */
MUST_CHECK int machine_restore(struct machine *machine, struct error *err);
/* All that decides what machine_boot() makes of a blank disk. */
MUST_CHECK json_t *machine_boot_inputs(const struct machine *machine);

MUST_CHECK int machine_set_paused(struct machine *machine, bool paused, struct error *err);
/* Gives a draft the machine's state, memory and disk. A machine that is running carries on. */
MUST_CHECK int machine_save(struct machine *machine, struct entry *draft, struct error *err);
/* Replaces the monitor with one that goes on from a draft that machine_save() has just filled. */
MUST_CHECK int machine_resume_from(struct machine *machine, const struct entry *saved,
				   struct error *err);
