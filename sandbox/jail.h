/*
 * The directory that one monitor's jail is built in. It is locked for as long as its owner lives,
 * so one that is not locked was left by a process that was killed, and the next owner removes it.
 */
#pragma once

#include <limits.h>

#include "base/error.h"

#define JAIL_ID_LENGTH 16

struct jail {
	char id[JAIL_ID_LENGTH + 1];
	char path[PATH_MAX]; /* the jailer's --chroot-base-dir */
	int lock_fd;
};

/* Makes a new one in `parent`, and removes those there that have no owner. */
MUST_CHECK int jail_create(struct jail *jail, const char *parent, struct error *err);
/* Its monitor must have ended. */
void jail_remove(struct jail *jail);

/* The root of the jail that the jailer has built for a program of this name. Fails with errno. */
MUST_CHECK int jail_open_root(const struct jail *jail, const char *program);
/*
 * Connects to a socket in that root, however long its path is, but not through a link that the
 * monitor has planted. Never waits; the socket is non-blocking. Fails with errno.
 */
MUST_CHECK int jail_connect(int root_fd, const char *name);
