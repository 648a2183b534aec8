#include "base/staged_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/text.h"

#define LINKS_MAX 40
#define OPEN_FLAGS (O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

struct partial_name {
	char path[PATH_MAX + sizeof(STAGED_SUFFIX)];
};

static const char *name_partial(struct partial_name *name, const struct staged_file *file)
{
	text_format(name->path, sizeof(name->path), "%s" STAGED_SUFFIX, file->path);
	return name->path;
}

static char *last_component(char *path)
{
	char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* Unlike realpath(), this takes a link to a file that does not exist yet. */
static int follow_links(char path[PATH_MAX])
{
	char target[PATH_MAX];

	for (int links = 0; links < LINKS_MAX; links++) {
		ssize_t length = readlinkat(AT_FDCWD, path, target, sizeof(target) - 1);

		if (length < 0)
			return errno == EINVAL || errno == ENOENT ? 0 : -1;
		target[length] = '\0';

		char *start = target[0] == '/' ? path : last_component(path);

		if (!text_copy(start, PATH_MAX - (size_t)(start - path), target)) {
			errno = ENAMETOOLONG;
			return -1;
		}
	}
	errno = ELOOP;
	return -1;
}

/* Opens a file that nobody else is writing, and that is still at its path once it is ours. */
static int open_locked(const char *path, int flags, struct error *err)
{
	AUTO_CLOSE int fd = open(path, OPEN_FLAGS | flags, 0666);
	struct stat opened, named = { 0 };

	if (fd < 0)
		return error_errno(err, "cannot write %s", path);

	bool is_locked = flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;

	if (fstat(fd, &opened) < 0 || (lstat(path, &named) < 0 && errno != ENOENT))
		return error_errno(err, "cannot write %s", path);
	if (is_locked || opened.st_ino != named.st_ino)
		return error_set(err, "%s is being written already", path);
	return take_fd(&fd);
}

/* A rename would ignore the file's mode, and find out about a mount when all is written. */
static int check_replaceable(const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, OPEN_FLAGS);
	struct statx info;

	if (fd < 0)
		return error_errno(err, "cannot write %s", path);
	/* Readers may hold a shared lock. */
	if (flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return error_set(err, "%s is being written already", path);
	if (statx(fd, "", AT_EMPTY_PATH, 0, &info) == 0 &&
	    info.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return error_set(err,
				 "%s is a mount point, which cannot be replaced: "
				 "empty it first, or bind its directory",
				 path);
	return 0;
}

static int open_beside(const struct staged_file *file, const struct stat *old, struct error *err)
{
	struct partial_name name;
	const char *partial = name_partial(&name, file);

	if (old && check_replaceable(file->path, err) < 0)
		return -1;
	/* What a killed writer left is removed, not reused: it may have other names by now. */
	if (lstat(partial, &(struct stat){ 0 }) == 0) {
		AUTO_CLOSE int stale = open_locked(partial, 0, err);

		if (stale < 0)
			return -1;
		unlink(partial);
	}

	int fd = open_locked(partial, O_CREAT | O_EXCL, err);

	if (fd >= 0 && old)
		fchmod(fd, old->st_mode & ACCESSPERMS);
	return fd;
}

int staged_open(struct staged_file *file, const char *path, struct error *err)
{
	struct stat old;

	if (!*path || !text_copy(file->path, sizeof(file->path), path))
		return error_set(err, "the path is empty or too long");
	if (follow_links(file->path) < 0)
		return error_errno(err, "cannot write %s", path);

	bool exists = lstat(file->path, &old) == 0;
	bool in_place = exists && old.st_size == 0;

	if (!exists && errno != ENOENT)
		return error_errno(err, "cannot write %s", path);
	if (exists && !S_ISREG(old.st_mode))
		return error_set(err, "%s is not a regular file", path);
	file->fd = in_place ? open_locked(file->path, 0, err) :
			      open_beside(file, exists ? &old : NULL, err);
	if (file->fd < 0)
		return -1;
	file->state = in_place ? STAGED_IN_PLACE : STAGED_BESIDE;
	return 0;
}

/* The rename has happened, so there is no failure left that the caller could undo. */
static void sync_folder(const char *path)
{
	char folder[PATH_MAX];

	text_copy(folder, sizeof(folder), path);
	*last_component(folder) = '\0';

	AUTO_CLOSE int fd = open(*folder ? folder : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0)
		fsync(fd);
}

int staged_commit(struct staged_file *file, struct error *err)
{
	struct partial_name name;

	if (file->state == STAGED_BESIDE) {
		if (renameat(AT_FDCWD, name_partial(&name, file), AT_FDCWD, file->path) < 0)
			return error_errno(err, "cannot replace %s", file->path);
		sync_folder(file->path);
	}
	staged_keep(file);
	return 0;
}

void staged_close(struct staged_file *file)
{
	struct partial_name name;

	if (file->state == STAGED_BESIDE)
		unlink(name_partial(&name, file));
	if (file->state == STAGED_IN_PLACE && ftruncate(file->fd, 0) < 0)
		unlink(file->path);
	staged_keep(file);
}

void staged_keep(struct staged_file *file)
{
	if (file->state != STAGED_CLOSED)
		close_fd(&file->fd);
	file->state = STAGED_CLOSED;
}
