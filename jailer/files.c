#include "jailer/files.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/major.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "base/text.h"
#include "jailer/beneath.h"

#define PID_FILE_FORMAT "%s.pid"
#define MINOR_FROM_PROC (-1)

static const char *const directories[] = { "/dev", "/dev/net", "/run" };

static const struct device {
	const char *directory;
	const char *path; /* on the host as in the jail */
	unsigned int major;
	int minor;
	bool optional;
} devices[] = {
	{ "/dev", "/dev/kvm", MISC_MAJOR, 232 },
	{ "/dev/net", "/dev/net/tun", MISC_MAJOR, 200 },
	{ "/dev", "/dev/urandom", MEM_MAJOR, 9, .optional = true },
	{ "/dev", "/dev/userfaultfd", MISC_MAJOR, MINOR_FROM_PROC },
};

/* Without root, the caller's files are the monitor's already. */
static int give_to_monitor(int fd, const struct config *config)
{
	return config->rootless ? 0 : fchownat(fd, "", config->uid, config->gid, AT_EMPTY_PATH);
}

static int check_unused(int root_fd, const struct config *config, struct error *err)
{
	char name[PATH_MAX];
	struct stat status;

	text_format(name, sizeof(name), PID_FILE_FORMAT, config->name);
	if (fstatat(root_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	if (S_ISLNK(status.st_mode))
		return error_set(err, "%s is a symbolic link", name);
	return error_set(err, "%s exists: the jail is in use, or was not removed", name);
}

/* An old copy is replaced, never written to: another process may have it open. */
static int remove_old_program(int root_fd, const char *name, struct error *err)
{
	struct stat status;

	if (fstatat(root_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	if (S_ISLNK(status.st_mode))
		return error_set(err, "%s is a symbolic link", name);
	if (S_ISREG(status.st_mode) && status.st_nlink > 1)
		return error_set(err, "%s is a hard link", name);
	if (unlinkat(root_fd, name, 0) < 0)
		return error_errno(err, "cannot replace %s", name);
	return 0;
}

static int copy_program(int root_fd, const struct config *config, struct error *err)
{
	AUTO_CLOSE int from_fd = open(config->exec_file, O_RDONLY | O_CLOEXEC);
	struct stat source;

	if (from_fd < 0 || fstat(from_fd, &source) < 0)
		return error_errno(err, "cannot open %s", config->exec_file);
	if (remove_old_program(root_fd, config->name, err) < 0)
		return -1;

	AUTO_CLOSE int fd =
		openat(root_fd, config->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);

	if (fd < 0 || fd_copy(from_fd, fd) < 0 || give_to_monitor(fd, config) < 0 ||
	    fchmod(fd, source.st_mode & ACCESSPERMS) < 0)
		return error_errno(err, "cannot copy %s", config->exec_file);
	return 0;
}

static int check_mount(int root_fd, const struct config *config, struct error *err)
{
	struct statvfs mount;

	if (fstatvfs(root_fd, &mount) < 0)
		return error_errno(err, "cannot examine its file system");
	if ((mount.f_flag & ST_NOEXEC) && !config->share_exec_file)
		return error_set(err, "its file system is mounted noexec (see --share-exec-file)");
	return 0;
}

int files_make_root(const struct config *config, struct error *err)
{
	AUTO_CLOSE int base_fd = open(config->base_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	char path[PATH_MAX];

	if (base_fd < 0)
		return error_errno(err, "--chroot-base-dir: cannot open %s", config->base_dir);
	text_format(path, sizeof(path), "%s/%s/root", config->name, config->id);

	AUTO_CLOSE int fd = beneath_make_directory(base_fd, path, err);

	if (fd < 0 || check_unused(fd, config, err) < 0 || check_mount(fd, config, err) < 0 ||
	    (!config->share_exec_file && copy_program(fd, config, err) < 0))
		return error_prefix(err, "jail %s/%s", config->base_dir, path);
	return take_fd(&fd);
}

static int make_private(int fd, const char *path, const struct config *config, struct error *err)
{
	if (fchmod(fd, S_IRWXU) < 0 || give_to_monitor(fd, config) < 0)
		return error_errno(err, "cannot give the jail's %s to its user", path);
	return 0;
}

static int make_directory(int root_fd, const char *path, const struct config *config,
			  struct error *err)
{
	AUTO_CLOSE int fd = beneath_make_directory(root_fd, path, err);

	if (fd < 0)
		return error_prefix(err, "cannot make the jail's %s", path);
	return make_private(fd, path, config, err);
}

/* The minor number that the host gave to a miscellaneous device, or -1 if it has no such device. */
static int find_misc_minor(const char *name)
{
	AUTO_BUF struct buf list = {};
	char *rest;

	if (file_read(AT_FDCWD, "/proc/misc", MIB, &list) < 0)
		return -1;
	for (char *line = (char *)list.data; (line = strtok_r(line, "\n", &rest)); line = NULL) {
		char *after;
		long number = strtol(line, &after, 10);

		if (*after == ' ' && text_equal(after + 1, name))
			return (int)number;
	}
	return -1;
}

static int make_node(int root_fd, const struct device *device, const struct config *config,
		     struct error *err)
{
	const char *name = strrchr(device->path, '/') + 1;
	int minor = device->minor == MINOR_FROM_PROC ? find_misc_minor(name) : device->minor;
	struct stat status;

	if (minor < 0)
		return 0;

	dev_t number = makedev(device->major, minor);
	AUTO_CLOSE int dir_fd = beneath_make_directory(root_fd, device->directory, err);

	if (dir_fd < 0)
		return -1;
	if (mknodat(dir_fd, name, S_IFCHR | S_IRUSR | S_IWUSR, number) < 0)
		return error_errno(err, "cannot make the jail's %s", device->path);

	/* The directory is the jail's user's, who could put another file in the node's place. */
	AUTO_CLOSE int fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(err, "cannot examine the jail's %s", device->path);
	if (!S_ISCHR(status.st_mode) || status.st_rdev != number)
		return error_set(err, "the jail's %s was replaced", device->path);
	if (give_to_monitor(fd, config) < 0)
		return error_errno(err, "cannot give the jail's %s to its user", device->path);
	return 0;
}

/* A user namespace cannot make device nodes, so it borrows those that the host has. */
static int borrow_node(const struct device *device, struct config *config, struct error *err)
{
	struct confine_bind bind = { device->path, device->path };

	if (access(device->path, F_OK) < 0)
		return 0;
	return config_insert_bind(&config->binds, 0, bind, err);
}

static int add_device(int root_fd, const struct device *device, struct config *config,
		      struct error *err)
{
	if (config->rootless)
		return borrow_node(device, config, err);
	if (make_node(root_fd, device, config, err) == 0)
		return 0;
	/* A devices cgroup may forbid the node. */
	if (!device->optional || err->code != EPERM)
		return -1;
	warnx("warning: %s", err->message);
	return 0;
}

static int unlock_fifo(int root_fd, const char *name)
{
	AUTO_CLOSE int fd = openat(root_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	char path[32];

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_mode != S_IFIFO || status.st_uid != 0)
		return 0;
	/* fchmod() refuses such a descriptor, and by now the name could be another file's. */
	text_format(path, sizeof(path), "/proc/self/fd/%d", fd);
	return chmod(path, S_IRUSR | S_IWUSR);
}

/*
 * Kata makes its FIFOs for the log and the metrics with mode 0, and counts on a monitor with uid 0
 * having root's capabilities. Ours has none.
 */
static int unlock_fifos(int root_fd, struct error *err)
{
	struct dirent **entries;
	int count = scandirat(root_fd, ".", &entries, NULL, NULL);
	int result = 0;

	if (count < 0)
		return error_errno(err, "cannot list the jail");
	for (struct dirent **entry = entries; entry < entries + count; entry++) {
		if (result == 0 && unlock_fifo(root_fd, (*entry)->d_name) < 0)
			result = error_errno(err, "cannot let the monitor open the jail's /%s",
					     (*entry)->d_name);
		free(*entry);
	}
	free(entries);
	return result;
}

int files_furnish(int root_fd, struct config *config, struct error *err)
{
	struct confine_bind program = { config->exec_file, config->name, .read_only = true };

	if (make_private(root_fd, "/", config, err) < 0)
		return -1;
	if (!config->rootless && config->uid == 0 && unlock_fifos(root_fd, err) < 0)
		return -1;
	ARRAY_FOR_EACH(path, directories)
		if (make_directory(root_fd, *path, config, err) < 0)
			return -1;
	ARRAY_FOR_EACH(device, devices)
		if (add_device(root_fd, device, config, err) < 0)
			return -1;
	return config->share_exec_file ? config_insert_bind(&config->binds, 0, program, err) : 0;
}

void files_allow_devices(void)
{
	struct mount_attr attributes = { .attr_clr = MOUNT_ATTR_NODEV };
	struct statvfs root;

	if (statvfs("/", &root) == 0 && (root.f_flag & ST_NODEV) &&
	    mount_setattr(AT_FDCWD, "/", 0, &attributes, sizeof(attributes)) < 0)
		warn("warning: the jail is on a nodev mount, so its /dev/kvm will not open");
}

int files_write_pid(const struct config *config, pid_t pid, struct error *err)
{
	char path[PATH_MAX];
	char text[16];

	text_format(path, sizeof(path), "/" PID_FILE_FORMAT, config->name);
	text_format(text, sizeof(text), "%d", pid);

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0 || fd_write_all(fd, text, strlen(text)) < 0)
		return error_errno(err, "cannot write the jail's %s", path);
	return 0;
}
