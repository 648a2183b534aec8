#include "tests/fuzz/cell.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

#define NEW_ROOT "/sys" /* any folder that is not needed inside */

#define must(call) ck_assert_msg((call) >= 0, "%s", strerror(errno))

static char home[PATH_MAX];

static void become_root(void)
{
	char uid_map[32], gid_map[32];

	text_format(uid_map, sizeof(uid_map), "0 %u 1", geteuid());
	text_format(gid_map, sizeof(gid_map), "0 %u 1", getegid());
	must(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET));
	must(file_write_text(AT_FDCWD, "/proc/self/setgroups", "deny"));
	must(file_write_text(AT_FDCWD, "/proc/self/uid_map", uid_map));
	must(file_write_text(AT_FDCWD, "/proc/self/gid_map", gid_map));
}

static void set_attributes(const char *path, unsigned int flags, uint64_t attributes)
{
	struct mount_attr change = { .attr_set = attributes };

	must(mount_setattr(AT_FDCWD, path, flags, &change, sizeof(change)));
}

/* At the same path inside, if there is such a file. */
static void bring_in(const char *path, uint64_t attributes)
{
	char inside[sizeof(NEW_ROOT) + PATH_MAX];
	struct stat info;

	if (stat(path, &info) < 0)
		return;
	text_format(inside, sizeof(inside), NEW_ROOT "%s", path);
	for (char *slash = inside; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(inside, 0755);
	}
	if (access(inside, F_OK) < 0)
		must(S_ISDIR(info.st_mode) ? mkdir(inside, 0755) : mknod(inside, S_IFREG, 0));
	must(mount(path, inside, NULL, MS_BIND | MS_REC, NULL));
	set_attributes(inside, AT_RECURSIVE, attributes);
}

void cell_enter(void)
{
	/* The sanitizers read /proc and the program, and start a symbolizer. */
	static const char *const needed[] = { "/lib", "/lib64", "/proc", "/usr", "/dev/null" };
	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

	ck_assert(program && getcwd(home, sizeof(home)));
	ck_assert_msg(!text_equal(home, "/"), "start it in a folder of its own");
	become_root();
	must(mount("root", NEW_ROOT, "tmpfs", 0, NULL));
	bring_in(home, MOUNT_ATTR_NODEV);
	bring_in(program, MOUNT_ATTR_RDONLY);
	ARRAY_FOR_EACH(path, needed)
		bring_in(*path, MOUNT_ATTR_RDONLY);
	must(mkdir(NEW_ROOT CELL_FOLDER, 0755));
	must(mount("scratch", NEW_ROOT CELL_FOLDER, "tmpfs", 0, "size=16m"));
	set_attributes(NEW_ROOT, 0, MOUNT_ATTR_RDONLY);
	must(chroot(NEW_ROOT));
	must(chdir(home));
}

void cell_begin(void)
{
	must(chdir(CELL_FOLDER));
}

static void empty_folder(int parent_fd, const char *name)
{
	DIR *folder = fdopendir(openat(parent_fd, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));

	ck_assert_msg(folder, "%s: %s", name, strerror(errno));
	for (struct dirent *entry; (entry = readdir(folder));) {
		bool is_folder = entry->d_type == DT_DIR;

		if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
			continue;
		if (is_folder)
			empty_folder(dirfd(folder), entry->d_name);
		must(unlinkat(dirfd(folder), entry->d_name, is_folder ? AT_REMOVEDIR : 0));
	}
	closedir(folder);
}

void cell_end(void)
{
	empty_folder(AT_FDCWD, CELL_FOLDER);
	must(chdir(home));
}
