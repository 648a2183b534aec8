#include "sandbox/jail.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "base/unix_socket.h"

#define WALK_DESCRIPTORS 16

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

/* What cannot be removed now is left for the next sweep. */
static void remove_tree(const char *path)
{
	nftw(path, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
}

static int open_locked(const char *path, int lock_flags)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 || flock(fd, LOCK_EX | lock_flags) < 0 ? -1 : take_fd(&fd);
}

static void remove_if_abandoned(const char *parent, const char *id)
{
	char path[PATH_MAX];

	if (strlen(id) != JAIL_ID_LENGTH || id[strspn(id, "0123456789abcdef")] ||
	    !text_format(path, sizeof(path), "%s/%s", parent, id))
		return;

	AUTO_CLOSE int lock_fd = open_locked(path, LOCK_NB);

	if (lock_fd >= 0)
		remove_tree(path);
}

static void sweep(const char *parent)
{
	DIR *directory = opendir(parent);
	const struct dirent *entry;

	if (!directory)
		return;
	while ((entry = readdir(directory)))
		remove_if_abandoned(parent, entry->d_name);
	closedir(directory);
}

static int make_directory(struct jail *jail, const char *parent, struct error *err)
{
	uint64_t number;

	if (getrandom(&number, sizeof(number), GRND_INSECURE) < 0)
		return error_errno(err, "cannot choose a name for the sandbox");
	text_format(jail->id, sizeof(jail->id), "%016" PRIx64, number);
	if (!text_format(jail->path, sizeof(jail->path), "%s/%s", parent, jail->id))
		return error_set(err, "the path of hutch's directory is too long");
	if (mkdir(jail->path, S_IRWXU) < 0)
		return error_errno(err, "cannot create %s", jail->path);
	return 0;
}

int jail_create(struct jail *jail, const char *parent, struct error *err)
{
	sweep(parent);
	/* Until it is locked, another process's sweep may take the new directory for litter. */
	for (;;) {
		if (make_directory(jail, parent, err) < 0)
			return -1;
		jail->lock_fd = open_locked(jail->path, 0);
		if (jail->lock_fd < 0 && errno != ENOENT)
			return error_errno(err, "cannot lock %s", jail->path);
		if (jail->lock_fd >= 0 && access(jail->path, F_OK) == 0)
			return 0;
		close_fd(&jail->lock_fd);
	}
}

void jail_remove(struct jail *jail)
{
	remove_tree(jail->path);
	close_fd(&jail->lock_fd);
}

int jail_open_root(const struct jail *jail, const char *program)
{
	char path[PATH_MAX];

	text_format(path, sizeof(path), "%s/%s/root", program, jail->id);
	return openat(jail->lock_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int jail_connect(int root_fd, const char *name)
{
	AUTO_CLOSE int fd = openat(root_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	char path[32];

	if (fd < 0)
		return -1;
	text_format(path, sizeof(path), "/proc/self/fd/%d", fd);
	return unix_connect(path, SOCK_NONBLOCK);
}
