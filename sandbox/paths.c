#include "sandbox/paths.h"

#include <errno.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static int resolve(char path[PATH_MAX], const char *directory, const char *name, int access_mode,
		   struct error *err)
{
	char joined[2 * PATH_MAX];

	text_format(joined, sizeof(joined), "%s/%s", directory, name);
	if (!realpath(joined, path) || access(path, access_mode) < 0)
		return error_errno(err, "cannot use %s", joined);
	return 0;
}

int paths_find_installation(struct installation *installation, struct error *err)
{
	char self[PATH_MAX], guest[2 * PATH_MAX];
	struct stat status;

	if (!realpath("/proc/self/exe", self))
		return error_errno(err, "cannot resolve /proc/self/exe");

	const char *programs = dirname(self);

	text_format(guest, sizeof(guest), "%s/guest", programs);
	if (stat(guest, &status) < 0 || !S_ISDIR(status.st_mode))
		text_format(guest, sizeof(guest), "%s/../lib/hutch/guest", programs);
	if (resolve(installation->jailer, programs, "hutch-jailer", X_OK, err) < 0 ||
	    resolve(installation->vmm, programs, "hutch-vmm", X_OK, err) < 0 ||
	    resolve(installation->kernel, guest, "vmlinux", R_OK, err) < 0 ||
	    resolve(installation->root_image, guest, "rootfs.img", R_OK, err) < 0)
		return -1;
	return 0;
}

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

/* su and sudo can leave a variable pointing at another user's directory. */
static const char *own_directory(const char *name)
{
	const char *path = variable(name);
	struct stat status;

	if (!path || *path != '/')
		return NULL;
	return stat(path, &status) == 0 && status.st_uid == geteuid() ? path : NULL;
}

static const char *home_directory(void)
{
	const char *home = own_directory("HOME");
	const struct passwd *user = home ? NULL : getpwuid(geteuid());

	return user ? user->pw_dir : home;
}

static int choose_jails_directory(char path[PATH_MAX], struct error *err)
{
	const struct {
		const char *base;
		const char *below;
	} choices[] = {
		{ variable("HUTCH_HOME"), "jails" },
		{ own_directory("XDG_RUNTIME_DIR"), "hutch/jails" },
		{ variable("XDG_STATE_HOME"), "hutch/jails" },
		{ home_directory(), ".local/state/hutch/jails" },
	};

	ARRAY_FOR_EACH(choice, choices) {
		if (!choice->base)
			continue;
		if (!text_format(path, PATH_MAX, "%s/%s", choice->base, choice->below))
			return error_set(err, "the path of hutch's directory is too long");
		return 0;
	}
	return error_set(err, "this user has no home directory");
}

static int make_directories(char *path, struct error *err)
{
	if (mkdir(path, S_IRWXU) == 0 || errno == EEXIST)
		return 0;

	char *slash = strrchr(path, '/');

	if (errno == ENOENT && slash && slash != path) {
		*slash = '\0';
		if (make_directories(path, err) < 0)
			return -1;
		*slash = '/';
		if (mkdir(path, S_IRWXU) == 0 || errno == EEXIST)
			return 0;
	}
	return error_errno(err, "cannot create %s", path);
}

int paths_make_jails_directory(char path[PATH_MAX], struct error *err)
{
	if (choose_jails_directory(path, err) < 0 || make_directories(path, err) < 0)
		return -1;
	return access(path, R_OK | W_OK | X_OK) < 0 ? error_errno(err, "cannot use %s", path) : 0;
}
