/*
 * The confinement library: the steps by which a process gives up what it will not need. None of
 * them can be undone, so after a failure the caller exits.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/*
 * Moves a process with one thread into a new user namespace, where it holds every capability and
 * its own ids appear as `uid` and `gid`. An ordinary user can then make namespaces and a root.
 */
MUST_CHECK int confine_user_namespace(uid_t uid, gid_t gid, struct error *err);
/* The same after confine_root(), with a descriptor of /proc from before it. */
MUST_CHECK int confine_user_namespace_at(int proc_fd, uid_t uid, gid_t gid, struct error *err);

/* Makes new mount, IPC, UTS and cgroup namespaces and, if asked, an empty network namespace. */
MUST_CHECK int confine_namespaces(const char *host_name, bool new_network, struct error *err);

struct confine_bind {
	const char *host; /* absolute */
	const char *jail; /* made if it is missing; no symbolic link is followed on the way */
	bool read_only;	  /* with all the mounts under it */
};

/*
 * After confine_namespaces(): makes the working directory the root, with the binds on it in order,
 * and lets go of every other mount. What the host mounts in that directory later still appears.
 */
MUST_CHECK int confine_root(const struct confine_bind *binds, size_t count, struct error *err);

/* The same, but the root is read-only and has nothing besides the binds. */
MUST_CHECK int confine_empty_root(const struct confine_bind *binds, size_t count,
				  struct error *err);

/* Takes these ids, with no other group. Not for a user namespace, which has its ids already. */
MUST_CHECK int confine_user(uid_t uid, gid_t gid, struct error *err);

/* Empties every capability set, so that not even executing a program as root brings one back. */
MUST_CHECK int confine_capabilities(struct error *err);
/*
 * The same, but for CAP_KILL, without which a child of another uid gets no signal at its parent's
 * death. With `over_files`, the process also stays free to use, change and give away any file.
 */
MUST_CHECK int confine_capabilities_of_parent(bool over_files, struct error *err);

/* Wipes the environment's variables from memory, but for those that start with `kept`, if any. */
void confine_environment(const char *kept);

/*
 * Allow-lists of system calls, from the tables in seccomp/. Filters are inherited and stack, so a
 * policy contains those that are drawn under it. Any other call raises SIGSYS.
 *
 *	JAIL
 *	  CONTROL_SETUP
 *	    CONTROL_RUNNING, IO, DISK, VCPU
 *	  SIGNALS
 *	FILES
 *	GATEWAY
 *	KEEPER
 *	IMPORTER_LAYOUT
 *	  IMPORTER
 */
enum confine_policy {
	CONFINE_JAIL,		 /* whatever the jailer executes */
	CONFINE_CONTROL_SETUP,	 /* builds the machine and starts its threads */
	CONFINE_CONTROL_RUNNING, /* still opens files, but makes no thread or ring */
	CONFINE_IO,		 /* the loop of the devices that never block */
	CONFINE_DISK,		 /* the loop of one that may */
	CONFINE_VCPU,
	CONFINE_SIGNALS, /* the first thread, once another has taken control */
	CONFINE_FILES,	 /* the server of a mount */
	CONFINE_GATEWAY, /* hutch-gateway */
	CONFINE_KEEPER,
	CONFINE_IMPORTER_LAYOUT, /* hutch-import, while it finds its files in a directory */
	CONFINE_IMPORTER,
};

/* Sets no_new_privs and installs the policy, on the calling thread and those it goes on to make. */
MUST_CHECK int confine_thread(enum confine_policy policy, struct error *err);
