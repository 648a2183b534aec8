#include "guest/user.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"

#define PASSWD_PATH "/etc/passwd"
#define GROUP_PATH "/etc/group"
/* The one above means "no change" to the system calls. */
#define ID_MAX (UINT32_MAX - 1)

static void close_file(FILE **file)
{
	if (*file)
		fclose(*file);
}

/* The entry lasts until the next call. */
static const struct passwd *find_account(const char *name)
{
	CLEANUP(close_file) FILE *file = fopen(PASSWD_PATH, "re");
	const struct passwd *entry = NULL;
	uint64_t id;
	bool numeric = text_to_u64(name, ID_MAX, &id);

	while (file && (entry = fgetpwent(file)))
		if (numeric ? entry->pw_uid == id : text_equal(entry->pw_name, name))
			break;
	return entry;
}

/* Root is root even in an image that lists nobody. */
static bool read_unlisted(const char *name, uint32_t *id)
{
	uint64_t value = 0;
	bool known = text_equal(name, "root") || text_to_u64(name, ID_MAX, &value);

	*id = (uint32_t)value;
	return known;
}

static int find_group(const char *name, gid_t *gid, struct error *err)
{
	CLEANUP(close_file) FILE *file = fopen(GROUP_PATH, "re");
	const struct group *entry;

	if (read_unlisted(name, gid))
		return 0;
	while (file && (entry = fgetgrent(file))) {
		if (text_equal(entry->gr_name, name)) {
			*gid = entry->gr_gid;
			return 0;
		}
	}
	return error_set(err,
			 "there is no group %s in the guest's " GROUP_PATH ": add it, or give "
			 "a number",
			 name);
}

static bool has_member(const struct group *group, const char *name)
{
	for (char *const *member = group->gr_mem; *member; member++)
		if (text_equal(*member, name))
			return true;
	return false;
}

static int add_memberships(const char *name, struct user *user, struct error *err)
{
	CLEANUP(close_file) FILE *file = fopen(GROUP_PATH, "re");
	const struct group *entry;

	while (file && (entry = fgetgrent(file))) {
		if (entry->gr_gid == user->gid || !has_member(entry, name))
			continue;
		if (user->group_count == USER_GROUPS_MAX)
			return error_set(err, "%s is in more than %d groups", name,
					 USER_GROUPS_MAX);
		user->groups[user->group_count++] = entry->gr_gid;
	}
	return 0;
}

int user_find(const char *text, struct user *user, struct error *err)
{
	char copy[2 * LOGIN_NAME_MAX];
	char *group = copy;

	if (!text_copy(copy, sizeof(copy), text))
		return error_set(err, "the user's name is too long");
	strsep(&group, ":");

	const char *name = *copy ? copy : "0";
	const struct passwd *account = find_account(name);
	bool has_group = group && *group;

	*user = (struct user){ .home = "/" };
	if (account) {
		user->uid = account->pw_uid;
		user->gid = account->pw_gid;
		if (account->pw_dir && *account->pw_dir)
			text_copy(user->home, sizeof(user->home), account->pw_dir);
	} else if (!read_unlisted(name, &user->uid)) {
		return error_set(err,
				 "there is no user %s in the guest's " PASSWD_PATH ": add it, "
				 "or give a number",
				 name);
	}
	if (has_group && find_group(group, &user->gid, err) < 0)
		return -1;
	user->groups[user->group_count++] = user->gid;
	return account && !has_group ? add_memberships(account->pw_name, user, err) : 0;
}

int user_become(const struct user *user, struct error *err)
{
	if (setgroups(user->group_count, user->groups) < 0 || setgid(user->gid) < 0 ||
	    setuid(user->uid) < 0)
		return error_errno(err, "cannot become user %u of group %u", user->uid, user->gid);
	return 0;
}
