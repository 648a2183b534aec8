/* Works out which of the host's files a lab shares, and which it copies. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "tools/lab/child.h"
#include "tools/lab/lab.h"

/* The lab needs its own, so it cannot have the host's. */
static const char *const kernel_directories[] = { "/dev", "/proc", "/sys" };

static const char *const measured_programs[] = { "hutch", "hutch-jailer", "hutch-vmm" };
static const char *const measured_guest_files[] = { "initrd.img", "rootfs.img", "vmlinux" };

static bool is_within(const char *path, const char *directory)
{
	const char *rest = text_after(path, directory);

	return rest && (*rest == '/' || *rest == '\0');
}

static bool can_be_shared(const char *path)
{
	ARRAY_FOR_EACH(directory, kernel_directories) {
		if (is_within(path, *directory))
			return false;
	}
	return !text_equal(path, "/");
}

/* A file that is served twice would have two caches in the lab. */
static int add_share(struct lab *lab, const char *path, struct error *err)
{
	for (unsigned int i = lab->share_count; i-- > 0;) {
		if (is_within(path, lab->shares[i]))
			return 0;
		if (is_within(lab->shares[i], path))
			memmove(lab->shares[i], lab->shares[--lab->share_count], PATH_MAX);
	}
	if (lab->share_count == LAB_SHARES_MAX)
		return error_set(err, "cannot share more than %d directories", LAB_SHARES_MAX);
	text_copy(lab->shares[lab->share_count++], PATH_MAX, path);
	return 0;
}

int files_share(struct lab *lab, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char real_path[PATH_MAX];

	if (fd < 0 || !realpath(path, real_path))
		return error_errno(err, "cannot share %s", path);
	if (!can_be_shared(real_path))
		return error_set(err, "cannot share %s: the lab has one of its own", path);
	return add_share(lab, real_path, err);
}

static int locate_programs(struct lab *lab, struct error *err)
{
	if (!lab->build && path_find_installation(lab->programs_dir, lab->guest_dir) < 0)
		return error_errno(err, "cannot find where hutch is installed");
	if (lab->build && !realpath(lab->build, lab->programs_dir))
		return error_errno(err, "cannot find the build in %s", lab->build);
	if (lab->build)
		text_format(lab->guest_dir, sizeof(lab->guest_dir), "%s/guest", lab->programs_dir);
	/* Another root does not have them. */
	return lab->root ? files_share(lab, lab->programs_dir, err) : 0;
}

int files_locate(struct lab *lab, struct error *err)
{
	if (!getcwd(lab->working_dir, sizeof(lab->working_dir)))
		return error_errno(err, "cannot find the current directory");
	if (!realpath(lab->root ?: "/", lab->root_dir))
		return error_errno(err, "cannot use %s as the lab's root", lab->root);
	if (locate_programs(lab, err) < 0)
		return -1;
	return can_be_shared(lab->working_dir) ? files_share(lab, lab->working_dir, err) : 0;
}

static void add_copy(struct lab *lab, const char *path)
{
	if (*path != '/')
		buf_printf(&lab->copies, "%s/", lab->working_dir);
	buf_append(&lab->copies, path, strlen(path) + 1);
}

/* ldd prints "NAME => PATH (ADDRESS)" or "PATH (ADDRESS)", and no such line for a script. */
static int copy_libraries(struct lab *lab, const char *program, struct error *err)
{
	AUTO_BUF struct buf listing = {};
	char *rest;

	if (child_capture((const char *[]){ "ldd", "--", program, NULL }, &listing, err) < 0)
		return -1;
	for (char *line = strtok_r((char *)listing.data, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		char *path = strchr(line, '/');
		char *end = path ? strstr(path, " (0x") : NULL;

		if (end) {
			*end = '\0';
			add_copy(lab, path);
		}
	}
	return 0;
}

int files_copy(struct lab *lab, const char *path, struct error *err)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return error_errno(err, "cannot copy %s", path);
	add_copy(lab, path);
	if (S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR))
		return copy_libraries(lab, path, err);
	return 0;
}

static int copy_if_present(struct lab *lab, const char *directory, const char *name,
			   struct error *err)
{
	char path[PATH_MAX];

	text_format(path, sizeof(path), "%s/%s", directory, name);
	return access(path, R_OK) == 0 ? files_copy(lab, path, err) : 0;
}

int files_copy_product(struct lab *lab, struct error *err)
{
	ARRAY_FOR_EACH(name, measured_programs) {
		if (copy_if_present(lab, lab->programs_dir, *name, err) < 0)
			return -1;
	}
	ARRAY_FOR_EACH(name, measured_guest_files) {
		if (copy_if_present(lab, lab->guest_dir, *name, err) < 0)
			return -1;
	}
	return copy_if_present(lab, "/etc", "ld.so.cache", err);
}
