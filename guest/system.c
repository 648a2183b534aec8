#include "guest/system.h"

#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/text.h"
#include "guest/cgroup.h"
#include "guest/root.h"

#define BOOT_TIMER_MAGIC 123
#define DEFAULT_HOST_NAME "hutch"
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

#define NOTHING_SPECIAL (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static const struct mount_spec {
	const char *type;
	const char *path;
	unsigned long flags;
	const char *options;
} mounts[] = {
	{ "devtmpfs", "/dev", MS_NOSUID, NULL },
	{ "devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666" },
	{ "tmpfs", "/dev/shm", MS_NOSUID | MS_NODEV, NULL },
	{ "proc", "/proc", NOTHING_SPECIAL, NULL },
	{ "sysfs", "/sys", NOTHING_SPECIAL, NULL },
	{ "cgroup2", "/sys/fs/cgroup", NOTHING_SPECIAL, NULL },
};

static const struct {
	const char *path;
	const char *target;
} links[] = {
	{ "/dev/fd", "/proc/self/fd" },
	{ "/dev/stdin", "/proc/self/fd/0" },
	{ "/dev/stdout", "/proc/self/fd/1" },
	{ "/dev/stderr", "/proc/self/fd/2" },
};

void system_warn(const struct error *err)
{
	dprintf(STDERR_FILENO, "hutch-init: %s\n", err->message);
}

int system_write_boot_timer(struct error *err)
{
	AUTO_CLOSE int fd = open("/dev/mem", O_RDWR | O_SYNC | O_CLOEXEC);
	volatile uint8_t *timer = fd < 0 ? MAP_FAILED :
					   mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd,
						(off_t)system_boot_timer_address);

	if (timer == MAP_FAILED)
		return error_errno(err, "cannot map the boot timer from /dev/mem");
	*timer = BOOT_TIMER_MAGIC;
	munmap((void *)timer, 1);
	return 0;
}

/* EBUSY means that the kernel or an initramfs has mounted it already. */
static int mount_one(const struct mount_spec *spec, struct error *err)
{
	mkdir(spec->path, 0755);
	if (mount(spec->type, spec->path, spec->type, spec->flags, spec->options) < 0 &&
	    errno != EBUSY)
		return error_errno(err, "cannot mount %s on %s", spec->type, spec->path);
	return 0;
}

int system_mount_devices(struct error *err)
{
	return mount_one(&mounts[0], err);
}

static int mount_all(struct error *err)
{
	ARRAY_FOR_EACH(spec, mounts)
		if (mount_one(spec, err) < 0)
			system_warn(err);
	ARRAY_FOR_EACH(link, links)
		if (symlink(link->target, link->path) < 0 && errno != EEXIST)
			return error_errno(err, "cannot create %s", link->path);
	return 0;
}

/* A kernel with no console starts init with none of them. */
static int open_standard_streams(struct error *err)
{
	return fd_reserve_standard() < 0 ? error_errno(err, "cannot open /dev/null") : 0;
}

static int raise_loopback(struct error *err)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };

	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
		return error_errno(err, "cannot bring the loopback interface up");
	return 0;
}

/* A name from the kernel's configuration or command line stays. */
static int name_host(struct error *err)
{
	struct utsname names;

	if (uname(&names) == 0 && text_equal(names.nodename, "(none)") &&
	    sethostname(DEFAULT_HOST_NAME, strlen(DEFAULT_HOST_NAME)) < 0)
		return error_errno(err, "cannot set the host name");
	return 0;
}

/* What commands inherit. The kernel's 1,024 descriptors would allow only 200 commands at once. */
static int set_inheritance(struct error *err)
{
	const struct rlimit files = { .rlim_cur = 64 * KIB, .rlim_max = MIB };

	umask(022);
	if (clearenv() || setenv("PATH", DEFAULT_PATH, true) < 0 ||
	    setenv("HOME", "/root", true) < 0)
		return error_errno(err, "cannot set the environment");
	if (setrlimit(RLIMIT_NOFILE, &files) < 0)
		return error_errno(err, "cannot raise the limit on open files");
	return 0;
}

void system_prepare(void)
{
	static int (*const steps[])(struct error * err) = {
		root_make_writable, mount_all,	     open_standard_streams, raise_loopback,
		name_host,	    set_inheritance, cgroup_prepare,
	};
	struct error err;

	ARRAY_FOR_EACH(step, steps)
		if ((*step)(&err) < 0)
			system_warn(&err);
}
