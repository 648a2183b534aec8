/* The operations that find, make, move and remove the names in a directory. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/random.h"
#include "base/text.h"
#include "sandbox/files/place.h"

static int reply_with(struct request *request, const struct dentry *entry)
{
	struct stat status;

	return dentry_stat(entry, &status)			  ?:
		       reply_entry(request, entry->name, &status) ? 0 :
								    -ENOMEM;
}

int op_lookup(struct request *request)
{
	DENTRY(entry);

	return dentry_find(request, request->header.nodeid, request->strings[0], &entry) ?:
		       reply_with(request, &entry);
}

static int find_own_entry(struct request *request, struct dentry *entry)
{
	return dentry_find_to_change(request, request->header.nodeid, request->strings[0], entry);
}

/* `result` is that of the system call which was to make it. */
static int reply_made(struct request *request, const struct dentry *entry, int result)
{
	if (result < 0)
		return -errno;
	report(request, FILES_CREATED, entry->path);
	return reply_with(request, entry);
}

int op_mkdir(struct request *request)
{
	mode_t mode = harmless_mode(request->mkdir.mode);
	DENTRY(entry);

	return find_own_entry(request, &entry) ?:
		       reply_made(request, &entry, mkdirat(entry.directory_fd, entry.name, mode));
}

int op_mknod(struct request *request)
{
	mode_t mode = (request->mknod.mode & S_IFMT) | harmless_mode(request->mknod.mode);
	DENTRY(entry);
	int result = find_own_entry(request, &entry);

	if (result)
		return result;
	if (!S_ISREG(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
		return place_refuse(request, FILES_REFUSED, entry.path, EPERM);
	return reply_made(request, &entry, mknodat(entry.directory_fd, entry.name, mode, 0));
}

/* The host follows links. One on the way to a guarded path would lead it to an unguarded one. */
static int admit_symlink(struct request *request, const struct dentry *entry)
{
	return entry->verdict.leads_on ?
		       place_refuse(request, FILES_REFUSED_MOVE, entry->path, EACCES) :
		       0;
}

int op_symlink(struct request *request)
{
	DENTRY(entry);
	int result = find_own_entry(request, &entry) ?: admit_symlink(request, &entry);

	return result ?:
			reply_made(request, &entry,
				   symlinkat(request->strings[1], entry.directory_fd, entry.name));
}

int op_link(struct request *request)
{
	const struct files_config *config = &request->server->config;
	PLACE(old);
	DENTRY(entry);
	int result = place_find_to_change(request, request->link.oldnodeid, &old) ?:
			     find_own_entry(request, &entry);

	if (!result && S_ISLNK(old.status.st_mode))
		result = admit_symlink(request, &entry);
	if (result)
		return result;
	if (old.status.st_mode & (S_ISUID | S_ISGID))
		return place_refuse(request, FILES_REFUSED, entry.path, EPERM);

	if (linkat(config->proc_fd, fd_name(old.fd).text, entry.directory_fd, entry.name,
		   AT_SYMLINK_FOLLOW) < 0)
		return -errno;
	place_note_link(&old);
	/* With both names, or a write by the new one would not show which file it has changed. */
	config->report(config->context, FILES_LINKED, old.path, entry.path);
	return reply_with(request, &entry);
}

static int remove_entry(struct request *request, int flags)
{
	struct stat status;
	DENTRY(entry);
	int result = find_own_entry(request, &entry) ?: dentry_stat(&entry, &status);

	if (result)
		return result;
	if (unlinkat(entry.directory_fd, entry.name, flags) < 0)
		return -errno;
	nodes_note_removal(&request->server->nodes, &status);
	report(request, FILES_REMOVED, entry.path);
	return 0;
}

int op_unlink(struct request *request)
{
	return remove_entry(request, 0);
}

int op_rmdir(struct request *request)
{
	return remove_entry(request, AT_REMOVEDIR);
}

static int move(const struct dentry *from, const char *name, const struct dentry *to,
		unsigned int flags)
{
	return outcome(renameat2(from->directory_fd, name, to->directory_fd, to->name, flags));
}

/*
 * Another sandbox could put a directory in the file's place after a check of its type. So the
 * check is made while it has a name that no guest can use.
 */
static int move_if_regular(const struct dentry *from, const struct dentry *to, unsigned int flags)
{
	int fd = from->directory_fd;
	char transit[64];
	struct stat status;
	uint64_t number;

	random_fill(&number, sizeof(number));
	text_format(transit, sizeof(transit), PLACE_TRANSIT_PREFIX "%016" PRIx64, number);
	if (renameat(fd, from->name, fd, transit) < 0)
		return -errno;

	bool regular =
		fstatat(fd, transit, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode);
	int result = regular ? move(from, transit, to, flags) : -EACCES;

	if (result)
		renameat(fd, transit, fd, from->name);
	return result;
}

/* Where the rules differ below the two names, only what has nothing below it can go. */
static int move_within_rules(struct request *request, const struct dentry *from,
			     const struct dentry *to, mode_t mode)
{
	unsigned int flags = request->rename.flags;

	if (memcmp(&from->state, &to->state, sizeof(from->state)) == 0)
		return move(from, from->name, to, flags);
	if (!S_ISREG(mode) || (flags & RENAME_EXCHANGE))
		return place_refuse(request, FILES_REFUSED_MOVE, from->path, EACCES);
	return move_if_regular(from, to, flags);
}

static void note_move(struct request *request, const struct dentry *from, const struct dentry *to,
		      const struct stat *status)
{
	const struct files_config *config = &request->server->config;

	nodes_note(&request->server->nodes, to->directory_id, to->name, status);
	config->report(config->context, FILES_RENAMED, from->path, to->path);
}

int op_rename(struct request *request)
{
	struct stat moved, replaced;
	DENTRY(from);
	DENTRY(to);

	/* RENAME_WHITEOUT leaves a device node behind. */
	if (request->rename.flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE))
		return -EINVAL;

	int result = find_own_entry(request, &from) ?: dentry_stat(&from, &moved);

	if (!result)
		result = dentry_find_to_change(request, request->rename.newdir, request->strings[1],
					       &to);
	if (result)
		return result;

	bool replaces = dentry_stat(&to, &replaced) == 0;

	/* For two names of one file, a rename does nothing. */
	if (replaces && replaced.st_dev == moved.st_dev && replaced.st_ino == moved.st_ino &&
	    S_ISREG(moved.st_mode) && moved.st_nlink > 1)
		return request->rename.flags & RENAME_NOREPLACE ? -EEXIST : 0;
	result = move_within_rules(request, &from, &to, moved.st_mode);
	if (result)
		return result;
	if (replaces && (request->rename.flags & RENAME_EXCHANGE))
		note_move(request, &to, &from, &replaced);
	else if (replaces)
		nodes_note_removal(&request->server->nodes, &replaced);
	note_move(request, &from, &to, &moved);
	return 0;
}
