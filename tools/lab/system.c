/*
 * The lab's root is the host's, under an overlay in RAM that takes whatever is written. On top of
 * that come the lab's own /tmp, /run and kernel file systems, and last the shared directories.
 */
#include "tools/lab/system.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "tools/lab/plan.h"

#define HOSTNAME "lab"
#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define CLOCK_RETRY_US 10000
#define CLOCK_TRIES 6000

struct system {
	struct buf plan;
	int host_root_fd; /* the overlay, with nothing mounted on it */
	unsigned int export_count;
	bool rootless;
};

struct file_system {
	const char *type;
	const char *path;
	const char *options;
};

static const struct file_system own_file_systems[] = {
	{ "proc", "/proc" },
	{ "sysfs", "/sys" },
	{ "cgroup2", "/sys/fs/cgroup" },
	{ "devtmpfs", "/dev" },
	{ "devpts", "/dev/pts", "mode=620,ptmxmode=666" },
	{ "hugetlbfs", "/dev/hugepages" },
	{ "tmpfs", "/dev/shm" },
	{ "tmpfs", "/run", "mode=755" },
	{ "tmpfs", "/tmp", "size=90%" },
	{ "tmpfs", LAB_DIR, "mode=755,size=90%" },
};

/* What udev would do. */
static const char *const public_devices[] = { "/dev/kvm", "/dev/net/tun", "/dev/fuse" };
static const struct {
	const char *path, *target;
} device_links[] = {
	{ "/dev/fd", "/proc/self/fd" },
	{ "/dev/stdin", "/proc/self/fd/0" },
	{ "/dev/stdout", "/proc/self/fd/1" },
	{ "/dev/stderr", "/proc/self/fd/2" },
};

static int make_directories(const char *path, struct error *err)
{
	if (path_make_directories(path, 0755) < 0)
		return error_errno(err, "cannot create %s", path);
	return 0;
}

/* An ordinary user's lab sees the host's files as nobody's, so set-user-ID would drop privilege. */
static int mount_at(const char *source, const struct file_system *fs, struct error *err)
{
	if (make_directories(fs->path, err) < 0)
		return -1;
	if (mount(source, fs->path, fs->type, MS_NOSUID, fs->options) < 0)
		return error_errno(err, "cannot mount %s at %s", fs->type, fs->path);
	return 0;
}

static int check_version(struct system *system, const char *version, struct error *err)
{
	if (!text_equal(version, HUTCH_VERSION))
		return error_set(err, "hutch-lab is version %s, but lab-init is " HUTCH_VERSION,
				 version);
	return 0;
}

/*
 * Linux measures the TSC's rate roughly at first, and well a second later. KVM keeps the rate of
 * the moment when it is loaded. If that proves too low, as it can on a busy host, KVM takes its
 * guests' TSC to stand still, and their timers fire late by as long as the lab has been up.
 */
static int await_calibration(struct error *err)
{
	if (mount_at("sysfs", &(struct file_system){ "sysfs", "/sys" }, err) < 0)
		return -1;
	for (int tries = 0; tries < CLOCK_TRIES; tries++) {
		AUTO_BUF struct buf source = {};

		if (file_read(AT_FDCWD, CLOCK_SOURCE, KIB, &source) < 0)
			return error_errno(err, "cannot read " CLOCK_SOURCE);
		if (!text_after((char *)source.data, "tsc-early"))
			return 0;
		usleep(CLOCK_RETRY_US);
	}
	return error_set(err, "Linux cannot measure the TSC's rate: is the host overloaded?");
}

static int load_module(struct system *system, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || syscall(SYS_finit_module, fd, "", 0) < 0)
		return error_errno(err, "cannot load the kernel module %s", path);
	return 0;
}

static int reveal(struct system *system, const char *path, struct error *err)
{
	if (access(path, F_OK) == 0)
		return 0;
	if (make_directories(path, err) < 0)
		return -1;

	AUTO_CLOSE int tree = openat(system->host_root_fd, path + 1, O_PATH | O_CLOEXEC);
	char source[32];

	text_format(source, sizeof(source), "/proc/self/fd/%d", tree);
	if (tree < 0 || mount(source, path, NULL, MS_BIND, NULL) < 0)
		return error_errno(err, "cannot mount the host's %s", path);
	return 0;
}

static int mount_next_export(struct system *system, const char *path, struct error *err)
{
	char tag[32];

	text_format(tag, sizeof(tag), EXPORT_TAG_FORMAT, system->export_count++);
	return mount_at(tag, &(struct file_system){ "virtiofs", path }, err);
}

static int step_directory(struct system *system, const char *path, struct error *err)
{
	/* A variable that names no possible directory is the command's problem, as outside. */
	make_directories(path, err);
	return 0;
}

static int step_copy(struct system *system, const char *path, struct error *err)
{
	return copy_to_ram(path, err);
}

static int step_network(struct system *system, const char *interface, struct error *err)
{
	return network_start(interface, err);
}

static int step_rootless(struct system *system, const char *nothing, struct error *err)
{
	system->rootless = true;
	return 0;
}

static int step_umask(struct system *system, const char *octal, struct error *err)
{
	umask(strtoul(octal, NULL, 8));
	return 0;
}

typedef int step_handler(struct system *system, const char *argument, struct error *err);

/* Runs every step of one kind. */
static int follow(struct system *system, enum plan_step kind, step_handler *handler,
		  struct error *err)
{
	const char *end = (char *)system->plan.data + system->plan.length;

	for (const char *step = (char *)system->plan.data; step < end; step += strlen(step) + 1) {
		if (*step == (char)kind && handler(system, step + 1, err) < 0)
			return -1;
	}
	return 0;
}

static int use_cap_fowner(bool use, struct error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets) < 0)
		return error_errno(err, "cannot read the capabilities");
	sets[0].effective = sets[0].permitted & ~(use ? 0 : CAP_TO_MASK(CAP_FOWNER));
	if (syscall(SYS_capset, &header, sets) < 0)
		return error_errno(err, "cannot set the capabilities");
	return 0;
}

/*
 * An overlay that was mounted with CAP_FOWNER opens every file with O_NOATIME, which the host
 * refuses an ordinary user for any file but that user's own.
 */
static int mount_overlay(struct system *system, const struct file_system *overlay,
			 struct error *err)
{
	if (use_cap_fowner(!system->rootless, err) < 0 || mount_at("host", overlay, err) < 0)
		return -1;
	return use_cap_fowner(true, err);
}

static int switch_root(struct system *system, struct error *err)
{
	static const struct file_system ram = { "tmpfs", "/ram", "size=90%" };
	static const struct file_system overlay = {
		"overlay", "/root", "lowerdir=/host,upperdir=/ram/upper,workdir=/ram/work"
	};

	if (mount_next_export(system, "/host", err) < 0 || mount_at("ram", &ram, err) < 0 ||
	    make_directories("/ram/upper", err) < 0 || make_directories("/ram/work", err) < 0 ||
	    mount_overlay(system, &overlay, err) < 0 || make_directories("/bare", err) < 0)
		return -1;
	if (mount(overlay.path, "/bare", NULL, MS_BIND, NULL) < 0 ||
	    (system->host_root_fd = open("/bare", O_PATH | O_CLOEXEC)) < 0 ||
	    chdir(overlay.path) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
		return error_errno(err, "cannot switch to the host's root");
	return 0;
}

static int set_up_own_files(struct error *err)
{
	ARRAY_FOR_EACH(fs, own_file_systems) {
		if (mount_at(fs->type, fs, err) < 0)
			return -1;
	}
	ARRAY_FOR_EACH(device, public_devices) {
		if (chmod(*device, 0666) < 0)
			return error_errno(err, "cannot open up %s", *device);
	}
	ARRAY_FOR_EACH(link, device_links) {
		if (symlink(link->target, link->path) < 0)
			return error_errno(err, "cannot make %s", link->path);
	}
	return 0;
}

/* The command gets the limits that systemd would give it, and no variable of the kernel's. */
static int set_up_process(struct error *err)
{
	static const struct rlimit descriptors = { 1024, 512 * 1024 };

	if (sethostname(HOSTNAME, strlen(HOSTNAME)) < 0 ||
	    setrlimit(RLIMIT_NOFILE, &descriptors) < 0 || clearenv() != 0)
		return error_errno(err, "cannot set up the command's surroundings");
	return 0;
}

static void system_free(struct system *system)
{
	buf_free(&system->plan);
	close_fd(&system->host_root_fd);
}

int system_set_up(struct error *err)
{
	CLEANUP(system_free) struct system system = { .host_root_fd = -1 };

	if (file_read(AT_FDCWD, PLAN_FILE, 16 * MIB, &system.plan) < 0)
		return error_errno(err, "cannot read " PLAN_FILE);
	if (follow(&system, PLAN_VERSION, check_version, err) < 0 ||
	    follow(&system, PLAN_ROOTLESS, step_rootless, err) < 0 || await_calibration(err) < 0 ||
	    follow(&system, PLAN_MODULE, load_module, err) < 0 || switch_root(&system, err) < 0 ||
	    set_up_own_files(err) < 0 || follow(&system, PLAN_REVEAL, reveal, err) < 0 ||
	    follow(&system, PLAN_SHARE, mount_next_export, err) < 0 ||
	    follow(&system, PLAN_DIRECTORY, step_directory, err) < 0 ||
	    follow(&system, PLAN_COPY, step_copy, err) < 0 || network_start_loopback(err) < 0 ||
	    follow(&system, PLAN_NETWORK, step_network, err) < 0 ||
	    follow(&system, PLAN_UMASK, step_umask, err) < 0)
		return -1;
	return set_up_process(err);
}
