/* Mounts are named by descriptor throughout, so no path can change between a check and its use. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "jailer/beneath.h"
#include "jailer/confine.h"

/* Where an empty root is first mounted. It hides no source, and no option of /proc removes it. */
#define STAGE "/proc/self/task"

static int copy_mounts(const char *path)
{
	return open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
}

static int attach_mounts(int tree_fd, int target_fd)
{
	return move_mount(tree_fd, "", target_fd, "",
			  MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

static int restrict_mounts(int tree_fd, bool read_only, bool is_device)
{
	struct mount_attr attributes = {
		.attr_set = MOUNT_ATTR_NOSUID,
		/* A mount that arrived from the host later would be writable. */
		.propagation = MS_PRIVATE,
	};

	/* A read-only mount keeps a device's node from being changed, but not its contents. */
	if (read_only || is_device)
		attributes.attr_set |= MOUNT_ATTR_RDONLY;
	if (read_only)
		attributes.attr_set |= MOUNT_ATTR_NODEV;
	return mount_setattr(tree_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes,
			     sizeof(attributes));
}

static int add_bind(int root_fd, const struct confine_bind *bind, struct error *err)
{
	AUTO_CLOSE int tree_fd = copy_mounts(bind->host);
	struct stat source;

	if (tree_fd < 0 || fstat(tree_fd, &source) < 0)
		return error_errno(err, "cannot open the source");

	bool is_device = S_ISBLK(source.st_mode) || S_ISCHR(source.st_mode);

	if (bind->read_only && is_device)
		return error_set(err, "a mount cannot make a device read-only");
	if (restrict_mounts(tree_fd, bind->read_only, is_device) < 0)
		return error_errno(err, "cannot restrict the mount");

	AUTO_CLOSE int target_fd = S_ISDIR(source.st_mode) ?
					   beneath_make_directory(root_fd, bind->jail, err) :
					   beneath_make_file(root_fd, bind->jail, err);

	if (target_fd < 0)
		return -1;
	if (attach_mounts(tree_fd, target_fd) < 0)
		return error_errno(err, "cannot mount");
	return 0;
}

/* With the same path twice, the old root lands on top of the new one and needs no directory. */
static int pivot_to(int root_fd, struct error *err)
{
	if (fchdir(root_fd) < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
		return error_errno(err, "cannot pivot to the new root");
	if (umount2(".", MNT_DETACH) < 0)
		return error_errno(err, "cannot detach the old root");
	return 0;
}

int confine_root(const struct confine_bind *binds, size_t count, struct error *err)
{
	if (mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0)
		return error_errno(err, "cannot keep new mounts from reaching the host");

	AUTO_CLOSE int root_fd = copy_mounts(".");

	if (root_fd < 0 || attach_mounts(root_fd, AT_FDCWD) < 0)
		return error_errno(err, "cannot make the new root a mount point");
	for (const struct confine_bind *bind = binds; bind < binds + count; bind++)
		if (add_bind(root_fd, bind, err) < 0)
			return error_prefix(err, "cannot bind %s to %s", bind->host, bind->jail);
	return pivot_to(root_fd, err);
}

int confine_empty_root(const struct confine_bind *binds, size_t count, struct error *err)
{
	const unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;

	if (mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0 ||
	    mount("hutch", STAGE, "tmpfs", flags, "mode=755,size=4k") < 0 || chdir(STAGE) < 0)
		return error_errno(err, "cannot make an empty root");
	if (confine_root(binds, count, err) < 0)
		return -1;
	if (mount(NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | flags, NULL) < 0)
		return error_errno(err, "cannot make the root read-only");
	return 0;
}
