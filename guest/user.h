/* Users and groups, as the root's own /etc/passwd and /etc/group have them, by Docker's rules. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

#define USER_GROUPS_MAX 1024

struct user {
	uid_t uid;
	gid_t gid;
	gid_t groups[USER_GROUPS_MAX];
	size_t group_count;
	char home[PATH_MAX];
};

/*
 * Reads USER[:GROUP], each a name or a number. A number need not be listed: such a user has the
 * group 0 and the home /. Naming a group leaves out the user's other groups. It may wait on a file.
 */
MUST_CHECK int user_find(const char *text, struct user *user, struct error *err);
/* For good. */
MUST_CHECK int user_become(const struct user *user, struct error *err);
