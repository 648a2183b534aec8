/*
 * Where a monitor runs, and as whom. The jail is built inside its sandbox's directory, so whatever
 * removes a sandbox removes that too. Every name in the jail's root is the monitor's to change.
 */
#pragma once

#include <sys/types.h>

#include "sandbox/store.h"

#define JAIL_DIRECTORY "jail"
#define JAIL_ID "vm"

struct jail {
	char base[PATH_MAX]; /* the jailer's --chroot-base-dir; empty while there is no jail */
	int root_fd;
	uid_t uid; /* and gid, which no other process has; or 0, if the monitor stays this user */
};

/* Whether this process has the privileges for that. */
bool jail_can_have_own_uid(void);
/* The one for this keeper's jails, or 0 if it has not. */
uid_t jail_spare_uid(void);

/* Replaces any that a killed keeper has left. The root is empty, and ready for files. */
MUST_CHECK int jail_create(struct jail *jail, const struct entry *sandbox, const char *program,
			   uid_t spare_uid, struct error *err);
/* Its monitor must have been killed. */
void jail_remove(struct jail *jail);

/* Lets the monitor write to an entry's file, under a name in its root; and takes the name away. */
MUST_CHECK int jail_lend(struct jail *jail, const struct entry *entry, const char *file,
			 const char *name, struct error *err);
void jail_take_back(struct jail *jail, const char *name);

/*
 * Sockets in the root, however long its path is. Both are non-blocking, and fail with errno.
 * Neither follows a link that the monitor has planted.
 */
MUST_CHECK int jail_connect(const struct jail *jail, const char *name);
MUST_CHECK int jail_listen(struct jail *jail, const char *name);
