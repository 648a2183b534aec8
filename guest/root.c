#include "guest/root.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <linux/fs.h>

#include "base/cleanup.h"
#include "guest/system.h"

/* The one directory that every bootable root has. What is mounted on it stays in the old root. */
#define STAGE "/dev"

/* In the initramfs. */
#define IMAGE "/image"
#define DISK "/disk"
#define MERGED "/merged"

#define ENGINE_DIRECTORY "/var/lib/docker"

/* Without redirect_dir, a directory of the image could not be renamed. */
#define OVERLAY_OPTIONS(lower, top) \
	"lowerdir=" lower ",upperdir=" top "/upper,workdir=" top "/work,redirect_dir=on"

struct root_layers root_layers = { -1, -1, -1 };

static const struct essential {
	const char *path;
	mode_t mode;
	bool may_be_link;
} essentials[] = {
	{ "/dev", 0755, false }, { "/proc", 0555, false }, { "/sys", 0555, false },
	{ "/etc", 0755, true },	 { "/tmp", 01777, true },
};

static int enter(const char *root, struct error *err)
{
	if (chdir(root) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
		return error_errno(err, "cannot enter the writable root");
	return 0;
}

int root_make_writable(struct error *err)
{
	struct statvfs root;

	if (statvfs("/", &root) == 0 && !(root.f_flag & ST_RDONLY))
		return 0;
	if (mount("tmpfs", STAGE, "tmpfs", 0, NULL) < 0)
		return error_errno(err, "cannot mount a tmpfs for the root's changes");
	if (mkdir(STAGE "/upper", 0755) < 0 || mkdir(STAGE "/work", 0700) < 0 ||
	    mkdir(STAGE "/root", 0755) < 0 ||
	    mount("overlay", STAGE "/root", "overlay", 0, OVERLAY_OPTIONS("/", STAGE)) < 0) {
		error_format(err, ERROR_WITH_ERRNO,
			     "cannot lay a writable file system over the root");
		umount(STAGE);
		return -1;
	}
	return enter(STAGE "/root", err);
}

static int make_directory(const char *path, mode_t mode)
{
	if (mkdir(path, mode) < 0)
		return errno == EEXIST ? 0 : -1;
	return chmod(path, mode);
}

static int open_directory(const char *path)
{
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int mount_at(const char *path, const char *source, const char *type, unsigned long flags,
		    const char *options)
{
	return make_directory(path, 0755) < 0 ? -1 : mount(source, path, type, flags, options);
}

/* The root shows the upper directory's owner and mode, not the image's. */
static int make_upper(void)
{
	struct stat top;

	if (mkdir(DISK "/upper", 0755) < 0)
		return errno == EEXIST ? 0 : -1;
	if (stat(IMAGE, &top) < 0 || chown(DISK "/upper", top.st_uid, top.st_gid) < 0)
		return -1;
	return chmod(DISK "/upper", top.st_mode & ALLPERMS);
}

static int mount_layers(const char *image_device, const char *disk_device, struct error *err)
{
	if (mount_at(IMAGE, image_device, "squashfs", MS_RDONLY, NULL) < 0)
		return error_errno(err, "cannot mount the image %s as a squashfs", image_device);
	/* Zeroing the inode tables in the background would only make the host store the zeroes. */
	if (mount_at(DISK, disk_device, "ext4", 0, "discard,noinit_itable") < 0)
		return error_errno(err, "cannot mount the disk %s as an ext4", disk_device);
	if (make_upper() < 0 || make_directory(DISK "/work", 0700) < 0 ||
	    mount_at(MERGED, "overlay", "overlay", 0, OVERLAY_OPTIONS(IMAGE, DISK)) < 0)
		return error_errno(err, "cannot lay the disk over the image");

	root_layers.image_fd = open_directory(IMAGE);
	root_layers.upper_fd = open_directory(DISK "/upper");
	root_layers.disk_fd = open_directory(DISK);
	if (root_layers.image_fd < 0 || root_layers.upper_fd < 0 || root_layers.disk_fd < 0)
		return error_errno(err, "cannot open the root's layers");
	return 0;
}

static int provide(const struct essential *essential, struct error *err)
{
	int flags = essential->may_be_link ? 0 : AT_SYMLINK_NOFOLLOW;
	struct stat status;

	if (fstatat(AT_FDCWD, essential->path, &status, flags) == 0 && S_ISDIR(status.st_mode))
		return 0;
	unlink(essential->path);
	if (make_directory(essential->path, essential->mode) < 0)
		return error_errno(err, "cannot create %s", essential->path);
	return 0;
}

/*
 * A container engine keeps overlays there, and an overlay cannot hold the changes of another. A
 * root with no /var/lib is left bare, and one that has files in that place keeps them in view.
 */
static int give_engine_the_disk(struct error *err)
{
	if (mkdir(ENGINE_DIRECTORY, 0710) < 0 &&
	    (errno != EEXIST || rmdir(ENGINE_DIRECTORY) < 0 || mkdir(ENGINE_DIRECTORY, 0710) < 0))
		return 0;
	if (fchdir(root_layers.disk_fd) < 0 || make_directory("docker", 0710) < 0 ||
	    mount("docker", ENGINE_DIRECTORY, NULL, MS_BIND, NULL) < 0)
		return error_errno(err, "cannot put " ENGINE_DIRECTORY " on the disk");
	return 0;
}

int root_assemble(const char *image_device, const char *disk_device, struct error *err)
{
	if (mount_layers(image_device, disk_device, err) < 0 || enter(MERGED, err) < 0)
		return -1;
	/* These fail on a full disk, and the user then needs a guest in which to make room. */
	ARRAY_FOR_EACH(essential, essentials)
		if (provide(essential, err) < 0)
			system_warn(err);
	if (give_engine_the_disk(err) < 0)
		system_warn(err);
	return chdir("/") < 0 ? error_errno(err, "cannot enter the root") : 0;
}

int root_seal(struct error *err)
{
	int disk_fd = root_layers.disk_fd;

	sync();
	mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY, NULL);
	if (disk_fd < 0 ||
	    (fchdir(disk_fd) == 0 && mount(NULL, ".", NULL, MS_REMOUNT | MS_RDONLY, NULL) == 0))
		return 0;
	/*
	 * Something still has a file open for writing. Freezing empties the journal all the same.
	 */
	return ioctl(disk_fd, FIFREEZE, 0) < 0 ? error_errno(err, "cannot close the disk") : 0;
}
