/*
 * The confinement library: the steps by which a process gives up what it will not need. None of
 * them can be undone, so after a failure the caller exits.
 */
#pragma once

#include "base/error.h"

/*
 * Allow-lists of system calls, from the tables in seccomp/. Filters are inherited and stack, so a
 * policy contains those that are drawn under it. Any other call raises SIGSYS.
 *
 *	JAIL
 *	  CONTROL_SETUP
 *	    CONTROL_RUNNING, IO, VCPU
 */
enum confine_policy {
	CONFINE_JAIL,		 /* whatever the jailer executes */
	CONFINE_CONTROL_SETUP,	 /* builds the machine and starts its threads */
	CONFINE_CONTROL_RUNNING, /* still opens files, but makes no thread or ring */
	CONFINE_IO,		 /* a device loop */
	CONFINE_VCPU,
};

/* Sets no_new_privs and installs the policy, on the calling thread and those it goes on to make. */
MUST_CHECK int confine_thread(enum confine_policy policy, struct error *err);
