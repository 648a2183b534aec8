/* Serves a directory of the host's to the lab, with virtiofsd. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "tools/lab/child.h"
#include "tools/lab/lab.h"

/* Where distributions put the daemon that was part of QEMU, and its successor. */
static const char *const virtiofsd_paths[] = {
	"/usr/lib/qemu/virtiofsd",
	"/usr/libexec/virtiofsd",
	"/usr/lib/virtiofsd",
};

static const char *find_virtiofsd(void)
{
	ARRAY_FOR_EACH(path, virtiofsd_paths) {
		if (access(*path, X_OK) == 0)
			return *path;
	}
	return NULL;
}

static int map_to_root(const char *map_path, unsigned int id)
{
	char line[32];

	text_format(line, sizeof(line), "0 %u 1", id);
	return file_write_text(AT_FDCWD, map_path, line);
}

/*
 * virtiofsd gives up unless it can drop its supplementary groups, which a user may not do. They are
 * the groups that the command would have had outside the lab, so the call can just as well do
 * nothing.
 */
static int ignore_setgroups(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setgroups, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

/* virtiofsd has to be root, and the lab's root then stands for the user. */
static int become_root(struct error *err)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();

	if (uid == 0)
		return 0;
	if (unshare(CLONE_NEWUSER) < 0 ||
	    file_write_text(AT_FDCWD, "/proc/self/setgroups", "deny") < 0 ||
	    map_to_root("/proc/self/uid_map", uid) < 0 ||
	    map_to_root("/proc/self/gid_map", gid) < 0 || ignore_setgroups() < 0)
		return error_errno(err, "cannot make a user namespace, which the lab needs "
					"unless root starts it");
	return 0;
}

/* The lab's root could remount what is read-only only on its own side. */
static int become_root_without_writing(struct error *err)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE };

	if (become_root(err) < 0)
		return -1;
	if (unshare(CLONE_NEWNS) < 0 ||
	    mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof(read_only)) < 0)
		return error_errno(err, "cannot make a read-only view of this host for the lab");
	return 0;
}

/* virtiofsd wants a listening socket. Ours is connected, and has no name left, when it gets it. */
static int open_connected_listener(int *connection, struct error *err)
{
	char directory[] = "/tmp/hutch-lab-XXXXXX";
	char path[sizeof(directory) + sizeof("/socket")];

	if (!mkdtemp(directory))
		return error_errno(err, "cannot make a directory in /tmp");
	text_format(path, sizeof(path), "%s/socket", directory);

	AUTO_CLOSE int listener = unix_listen(path);
	int result = 0;

	if (listener < 0 || (*connection = unix_connect(path, 0)) < 0)
		result = error_errno(err, "cannot make a socket at %s", path);
	unlink(path);
	rmdir(directory);
	return result < 0 ? -1 : take_fd(&listener);
}

/* Options are separated by commas, and a backslash escapes. */
static void append_escaped(struct buf *option, const char *path)
{
	for (const char *c = path; *c; c++)
		buf_printf(option, "%s%c", *c == ',' || *c == '\\' ? "\\" : "", *c);
}

static int start_daemon(const struct lab *lab, unsigned int index, int listener, struct error *err)
{
	bool is_root = index == 0;
	/* The lab never asks again about what it caches always, so a counted one need not wait. */
	const char *cache = is_root || lab->counted ? "cache=always" : "cache=auto";
	const char *virtiofsd = find_virtiofsd();
	AUTO_BUF struct buf options = {};
	char fd_option[32];

	if (!virtiofsd)
		return error_set(err, "cannot find virtiofsd: install the package of that name, "
				      "or qemu-system-common on Debian 12");
	text_format(fd_option, sizeof(fd_option), "--fd=%d", listener);
	buf_printf(&options, "sandbox=chroot,log_level=err,%s,source=", cache);
	append_escaped(&options, is_root ? lab->root_dir : lab->shares[index - 1]);
	if (options.failed)
		return error_set(err, "out of memory");

	struct child child = {
		.argv = (const char *[]){ virtiofsd, fd_option, "-o", (char *)options.data, NULL },
		.output_fd = lab->log_fd,
		.kept_fds = &listener,
		.kept_count = 1,
		.prepare = is_root ? become_root_without_writing : become_root,
	};

	return child_start(&child, err);
}

int export_start(const struct lab *lab, unsigned int index, struct error *err)
{
	AUTO_CLOSE int connection = -1;
	AUTO_CLOSE int listener = open_connected_listener(&connection, err);

	if (listener < 0 || start_daemon(lab, index, listener, err) < 0)
		return -1;
	return take_fd(&connection);
}
