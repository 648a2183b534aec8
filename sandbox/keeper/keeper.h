/*
 * The keeper: the process that stays with a running sandbox. It is the monitor's parent, holds the
 * sandbox's lock, enforces its lifetime, and serves commands as control.h says. It is confined to
 * the store, and has its starter do what takes more.
 */
#pragma once

#include <signal.h>

#include "base/listener.h"
#include "sandbox/audit/trail.h"
#include "sandbox/keeper/machine.h"

/*
 * The first lets the guest shut down, once what is under way is done. The second waits for nothing.
 */
#define KEEPER_STOP_SIGNAL SIGTERM
#define KEEPER_KILL_SIGNAL SIGQUIT

enum keeper_start {
	KEEPER_BOOT,	/* from the sandbox's disk */
	KEEPER_RESTORE, /* from the snapshot that it has been given */
	KEEPER_WARM,	/* as warm.h says */
};

struct keeper_plan {
	const char *name; /* to publish a draft under */
	enum keeper_start start;
	bool is_transient; /* destroy it when the process that forks the keeper ends */
};

/* The signals that must be blocked before the fork. */
void keeper_signals(sigset_t *signals);

/*
 * The main() of a process just forked by `parent`. The connection is its first client's, who is
 * answered as if it had asked for the start. A draft that fails to start is removed again.
 */
_Noreturn void keeper_main(struct entry *sandbox, const struct keeper_plan *plan, pid_t parent,
			   int client_fd);

/* The rest is for the keeper's own parts. */

struct keeper {
	struct entry *sandbox;
	struct loop loop;
	struct machine machine;
	bool is_transient;
	bool is_paused;
	struct audit_trail trail;

	sigset_t interrupts;
	struct watch signals;
	int ending_signal;
	struct error failure; /* why the keeper itself has killed the machine, if it has */

	struct listener listener;
	LIST_HEAD(, client) clients;
	unsigned int client_count;
};

/* Records the state that `hutch ls` shows. */
MUST_CHECK int keeper_set_state(struct keeper *keeper, const char *state, struct error *err);
