/*
 * The overlay's upper directory only says where to look. What is there is read from the merged
 * tree, so the kernel does all the reading of whiteouts and redirects. Below a directory that is
 * opaque or renamed, any name may differ from the image's, so there both trees are read whole.
 */
#include "guest/diff.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/text.h"
#include "guest/own_files.h"
#include "guest/root.h"

/* Each level takes descriptors, and a buffer for its names. */
#define DEPTH_MAX 200
#define CHUNK (64 * KIB)

struct walk {
	struct wire *wire;
	struct error *err;
	unsigned int depth;
	char path[(DEPTH_MAX + 1) * (NAME_MAX + 1) + 1];
};

/* One directory in each tree; -1 where it has none, or for `upper` where that is no guide. */
struct level {
	int merged, image, upper;
};

/* A name in one tree. Its mode is 0 if it is not there. */
struct side {
	int directory;
	const char *name;
	struct stat status;
};

static int compare_level(struct walk *walk, const struct level *level);

static int report(struct walk *walk, enum agent_change change, mode_t mode)
{
	AUTO_BUF struct buf payload = { 0 };

	buf_append_le(&payload, change, FRAME_WORD);
	buf_append_le(&payload, mode, FRAME_WORD);
	buf_printf(&payload, "%s", *walk->path ? walk->path : "/");
	if (payload.failed)
		return error_set(walk->err, "there is no memory for a change");
	return wire_send(walk->wire, AGENT_CHANGE, payload.data, payload.length, walk->err);
}

/* False if it cannot be told. */
static bool look(struct side *side, int directory, const char *name)
{
	*side = (struct side){ directory, name };
	return directory < 0 || fstatat(directory, name, &side->status, AT_SYMLINK_NOFOLLOW) == 0 ||
	       errno == ENOENT;
}

/* It may have become a FIFO since it was looked at. */
static int open_in(int directory, const char *name, int flags)
{
	return openat(directory, name, flags | O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static bool have_same_bytes(const struct side *a, const struct side *b)
{
	static uint8_t chunk_a[CHUNK], chunk_b[CHUNK];
	AUTO_CLOSE int fd_a = open_in(a->directory, a->name, 0);
	AUTO_CLOSE int fd_b = open_in(b->directory, b->name, 0);
	ssize_t count;

	do {
		count = fd_read_all(fd_a, chunk_a, CHUNK);
		if (count < 0 || fd_read_all(fd_b, chunk_b, CHUNK) != count ||
		    memcmp(chunk_a, chunk_b, (size_t)count) != 0)
			return false;
	} while (count == CHUNK);
	return true;
}

static bool have_same_target(const struct side *a, const struct side *b)
{
	static char target_a[PATH_MAX], target_b[PATH_MAX];
	ssize_t length = readlinkat(a->directory, a->name, target_a, PATH_MAX);

	return length >= 0 && readlinkat(b->directory, b->name, target_b, PATH_MAX) == length &&
	       memcmp(target_a, target_b, (size_t)length) == 0;
}

static bool are_same(const struct side *now, const struct side *before)
{
	const struct stat *a = &now->status, *b = &before->status;

	if (a->st_mode != b->st_mode || a->st_uid != b->st_uid || a->st_gid != b->st_gid)
		return false;
	if (S_ISREG(a->st_mode))
		return a->st_size == b->st_size && have_same_bytes(now, before);
	return S_ISLNK(a->st_mode) ? have_same_target(now, before) : a->st_rdev == b->st_rdev;
}

static int compare_sides(struct walk *walk, const struct side *now, const struct side *before)
{
	mode_t mode = now->status.st_mode, old_mode = before->status.st_mode;

	if (are_same(now, before) ||
	    own_files_explain(walk->path, mode, old_mode, before->directory))
		return 0;
	if (!mode)
		return report(walk, AGENT_CHANGE_DELETED, old_mode);
	return report(walk, old_mode ? AGENT_CHANGE_CHANGED : AGENT_CHANGE_ADDED, mode);
}

static int open_guide(int upper, const char *name)
{
	AUTO_CLOSE int fd = upper < 0 ? -1 : open_in(upper, name, O_DIRECTORY);

	if (fgetxattr(fd, "trusted.overlay.opaque", NULL, 0) >= 0 ||
	    fgetxattr(fd, "trusted.overlay.redirect", NULL, 0) >= 0)
		return -1;
	return take_fd(&fd);
}

/* NOLINTBEGIN(misc-no-recursion): DEPTH_MAX bounds it */
static int descend(struct walk *walk, int upper, const struct side *now, const struct side *before)
{
	bool is_directory = S_ISDIR(now->status.st_mode);
	bool was_directory = S_ISDIR(before->status.st_mode);

	if (!is_directory && !was_directory)
		return 0;

	AUTO_CLOSE int merged = is_directory ? open_in(now->directory, now->name, O_DIRECTORY) : -1;
	AUTO_CLOSE int image =
		was_directory ? open_in(before->directory, before->name, O_DIRECTORY) : -1;
	AUTO_CLOSE int guide = is_directory ? open_guide(upper, now->name) : -1;

	if ((is_directory && merged < 0) || (was_directory && image < 0) ||
	    walk->depth == DEPTH_MAX)
		return report(walk, AGENT_CHANGE_UNKNOWN, S_IFDIR);
	walk->depth++;

	int result = compare_level(walk, &(struct level){ merged, image, guide });

	walk->depth--;
	return result;
}

static int compare_name(struct walk *walk, const struct level *level, const char *name,
			bool only_if_gone)
{
	struct side now, before;
	bool is_known = look(&now, level->merged, name) && look(&before, level->image, name);

	if (only_if_gone && (!is_known || now.status.st_mode))
		return 0;
	if (!is_known)
		return report(walk, AGENT_CHANGE_UNKNOWN, 0);
	return compare_sides(walk, &now, &before) < 0 ? -1 :
							descend(walk, level->upper, &now, &before);
}

static void close_directory(DIR **directory)
{
	if (*directory)
		closedir(*directory);
}

static int compare_names_in(struct walk *walk, const struct level *level, int fd, bool only_if_gone)
{
	size_t length = strlen(walk->path);
	struct dirent *item;

	if (fd < 0)
		return 0;

	AUTO_CLOSE int own_fd = open_in(fd, ".", O_DIRECTORY);
	CLEANUP(close_directory) DIR *directory = own_fd < 0 ? NULL : fdopendir(own_fd);

	if (!directory)
		return report(walk, AGENT_CHANGE_UNKNOWN, S_IFDIR);
	take_fd(&own_fd);
	while (errno = 0, (item = readdir(directory))) {
		if (text_equal(item->d_name, ".") || text_equal(item->d_name, ".."))
			continue;
		text_append(walk->path, sizeof(walk->path), "/%s", item->d_name);
		if (compare_name(walk, level, item->d_name, only_if_gone) < 0)
			return -1;
		walk->path[length] = '\0';
	}
	return errno ? report(walk, AGENT_CHANGE_UNKNOWN, S_IFDIR) : 0;
}

static int compare_level(struct walk *walk, const struct level *level)
{
	if (level->upper >= 0)
		return compare_names_in(walk, level, level->upper, false);
	if (compare_names_in(walk, level, level->merged, false) < 0)
		return -1;
	return compare_names_in(walk, level, level->image, true);
}
/* NOLINTEND(misc-no-recursion) */

static int compare_roots(struct wire *wire, const struct frame *frame, struct error *err)
{
	static struct walk walk;
	struct side now, before;

	/* A worker inherits none of the agent's descriptors. The clone of / has no mounts. */
	AUTO_CLOSE int agent = pidfd_open(getppid(), 0);
	AUTO_CLOSE int image = pidfd_getfd(agent, root_layers.image_fd, 0);
	AUTO_CLOSE int upper = pidfd_getfd(agent, root_layers.upper_fd, 0);
	AUTO_CLOSE int merged = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	if (image < 0 || upper < 0 || merged < 0 || !look(&now, merged, ".") ||
	    !look(&before, image, "."))
		return error_errno(err, "cannot open the root's layers");
	walk = (struct walk){ wire, err };
	if (compare_sides(&walk, &now, &before) < 0)
		return -1;
	return compare_level(&walk, &(struct level){ merged, image, upper });
}

int diff_serve(struct request *request, struct error *err)
{
	if (root_layers.upper_fd < 0)
		return error_set(err, "this guest's root was not made from an image");
	return request_fork(request, compare_roots, err);
}
