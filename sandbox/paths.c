#include "sandbox/paths.h"

#include <errno.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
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

static int find_directories(char programs[PATH_MAX], char guest[PATH_MAX], struct error *err)
{
	if (path_find_installation(programs, guest) < 0)
		return error_errno(err, "cannot find where hutch is installed");
	return 0;
}

/* It is in the directory above the guests' files, in a build folder and in an installation. */
static void name_helper(char path[PATH_MAX], const char *guest, const char *program)
{
	text_format(path, PATH_MAX, "%s/%s", dirname(strdupa(guest)), program);
}

int paths_find_helper(char path[PATH_MAX], const char *program, struct error *err)
{
	char programs[PATH_MAX], guest[PATH_MAX];

	if (find_directories(programs, guest, err) < 0)
		return -1;
	name_helper(path, guest, program);
	return 0;
}

int paths_find_installation(struct installation *installation, struct error *err)
{
	char programs[PATH_MAX], guest[PATH_MAX];

	if (find_directories(programs, guest, err) < 0 ||
	    resolve(installation->jailer, programs, "hutch-jailer", X_OK, err) < 0 ||
	    resolve(installation->vmm, programs, "hutch-vmm", X_OK, err) < 0 ||
	    resolve(installation->kernel, guest, "vmlinux", R_OK, err) < 0 ||
	    resolve(installation->initrd, guest, "initrd.img", R_OK, err) < 0 ||
	    resolve(installation->root_image, guest, "rootfs.img", R_OK, err) < 0)
		return -1;
	name_helper(installation->gateway, guest, "hutch-gateway");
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

/* Unlike a home, it need not exist yet. */
static const char *state_directory(void)
{
	const char *path = variable("XDG_STATE_HOME");

	return path && *path == '/' && access(path, F_OK) < 0 && errno == ENOENT ?
		       path :
		       own_directory("XDG_STATE_HOME");
}

static const char *home_directory(void)
{
	const char *home = own_directory("HOME");
	const struct passwd *user = home ? NULL : getpwuid(geteuid());

	return user ? user->pw_dir : home;
}

static const char *chosen_directory(void)
{
	return variable("HUTCH_HOME");
}

/* Only as far as need be: the C library may crash if it has no memory to look up a user. */
static int choose_home(char path[PATH_MAX], struct error *err)
{
	static const struct {
		const char *(*find_base)(void);
		const char *below;
	} choices[] = {
		{ chosen_directory, "" },
		{ state_directory, "/hutch" },
		{ home_directory, "/.local/state/hutch" },
	};

	ARRAY_FOR_EACH(choice, choices) {
		const char *base = choice->find_base();

		if (!base)
			continue;
		if (!text_format(path, PATH_MAX, "%s%s", base, choice->below))
			return error_set(err, "the path of hutch's directory is too long");
		return 0;
	}
	return error_set(err, "this user has no home directory");
}

int paths_make_home(char path[PATH_MAX], struct error *err)
{
	char chosen[PATH_MAX];

	if (choose_home(chosen, err) < 0)
		return -1;
	if (path_make_directories(chosen, S_IRWXU) < 0)
		return error_errno(err, "cannot create %s", chosen);
	if (!realpath(chosen, path) || access(path, R_OK | W_OK | X_OK) < 0)
		return error_errno(err, "cannot use %s", chosen);
	return 0;
}
