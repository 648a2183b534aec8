#include "jailer/cgroup.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"

#define CONTROL_FILE_MAX (64 * KIB)
#define THE_WRITER "0" /* as a pid in a cgroup's list of members */

/* One --cgroup, taken apart. */
struct setting {
	char controller[NAME_MAX + 1];
	char file[NAME_MAX + 1];
	const char *value;
	char cgroup[PATH_MAX]; /* the directory that the file is in */
	size_t root_length;    /* of the part of that which is the hierarchy's mount point */
};

/* What the two versions do differently. */
struct version {
	const char *file_system;
	const char *members_file;
	bool (*has_controller)(const struct mntent *mount, const char *controller);
	/* Does what it takes for the controller to work in a cgroup's child. */
	int (*hand_down)(int parent_fd, int child_fd, const char *controller, struct error *err);
};

bool cgroup_is_setting(const char *text)
{
	size_t controller_length = strcspn(text, ".=/");
	size_t file_length = strcspn(text, "=/");
	const char *equals = text + file_length;

	return controller_length > 0 && controller_length + 1 < file_length &&
	       file_length <= NAME_MAX && *equals == '=' && equals[1] && !strchr(equals + 1, '=');
}

static bool file_has_word(int dir_fd, const char *path, const char *word)
{
	AUTO_BUF struct buf text = {};
	char *rest;

	if (file_read(dir_fd, path, CONTROL_FILE_MAX, &text) < 0)
		return false;
	for (char *next = (char *)text.data; (next = strtok_r(next, " \n", &rest)); next = NULL)
		if (text_equal(next, word))
			return true;
	return false;
}

static bool v1_has_controller(const struct mntent *mount, const char *controller)
{
	return hasmntopt(mount, controller);
}

static int inherit_if_empty(int parent_fd, int child_fd, const char *file, struct error *err)
{
	AUTO_BUF struct buf own = {};
	AUTO_BUF struct buf inherited = {};

	if (file_read(child_fd, file, CONTROL_FILE_MAX, &own) < 0)
		return error_errno(err, "cannot read %s", file);
	if (own.length > strlen("\n"))
		return 0;
	if (file_read(parent_fd, file, CONTROL_FILE_MAX, &inherited) < 0 ||
	    file_write_text(child_fd, file, (char *)inherited.data) < 0)
		return error_errno(err, "cannot inherit %s", file);
	return 0;
}

/* A new cpuset has no CPUs and no memory, and takes no process until it has both. */
static int v1_hand_down(int parent_fd, int child_fd, const char *controller, struct error *err)
{
	if (faccessat(child_fd, "cpuset.cpus", F_OK, 0) < 0)
		return 0;
	if (inherit_if_empty(parent_fd, child_fd, "cpuset.cpus", err) < 0)
		return -1;
	return inherit_if_empty(parent_fd, child_fd, "cpuset.mems", err);
}

static bool v2_has_controller(const struct mntent *mount, const char *controller)
{
	char path[PATH_MAX];

	text_format(path, sizeof(path), "%s/cgroup.controllers", mount->mnt_dir);
	return !controller || file_has_word(AT_FDCWD, path, controller);
}

static int v2_hand_down(int parent_fd, int child_fd, const char *controller, struct error *err)
{
	char request[NAME_MAX + 2];

	/* Above a delegated cgroup, the caller may read but not write. */
	if (file_has_word(child_fd, "cgroup.controllers", controller))
		return 0;
	text_format(request, sizeof(request), "+%s", controller);
	if (file_write_text(parent_fd, "cgroup.subtree_control", request) < 0)
		return error_errno(err, "cannot enable the %s controller in its parent",
				   controller);
	return 0;
}

static const struct version versions[] = {
	[1] = { "cgroup", "tasks", v1_has_controller, v1_hand_down },
	[2] = { "cgroup2", "cgroup.procs", v2_has_controller, v2_hand_down },
};

/* In version 2 the controller may be NULL, for the one hierarchy whatever it has. */
static int find_hierarchy(const struct version *version, const char *controller,
			  char path[static PATH_MAX], struct error *err)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;

	if (!mounts)
		return error_errno(err, "cannot open /proc/self/mounts");
	while ((mount = getmntent(mounts)))
		if (text_equal(mount->mnt_type, version->file_system) &&
		    version->has_controller(mount, controller) &&
		    text_copy(path, PATH_MAX, mount->mnt_dir))
			break;
	endmntent(mounts);
	if (mount)
		return 0;
	if (!controller)
		return error_set(err, "no %s file system is mounted", version->file_system);
	return error_set(
		err,
		"no cgroup hierarchy of version %td has the controller '%s' (see --cgroup-version)",
		version - versions, controller);
}

static int locate(const struct version *version, const char *text, const char *parent,
		  const char *id, struct setting *setting, struct error *err)
{
	text_copy(setting->controller, strcspn(text, ".") + 1, text);
	text_copy(setting->file, strcspn(text, "=") + 1, text);
	setting->value = strchr(text, '=') + 1;
	if (find_hierarchy(version, setting->controller, setting->cgroup, err) < 0)
		return -1;
	setting->root_length = strlen(setting->cgroup);
	if (!text_append(setting->cgroup, sizeof(setting->cgroup), "/%s/%s", parent, id))
		return error_set(err, "the cgroup's path is too long");
	return 0;
}

static int make_child(const struct version *version, int parent_fd, const char *name,
		      const char *controller, struct error *err)
{
	if (mkdirat(parent_fd, name, 0755) < 0 && errno != EEXIST)
		return error_errno(err, "cannot make it");

	AUTO_CLOSE int fd = openat(parent_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, "cannot open it");
	return version->hand_down(parent_fd, fd, controller, err) < 0 ? -1 : take_fd(&fd);
}

/* Goes down from the hierarchy's root, and returns a descriptor of the setting's cgroup. */
static int make_cgroup(const struct version *version, const struct setting *setting,
		       struct error *err)
{
	char path[PATH_MAX];
	char *rest = path + setting->root_length + 1;

	text_copy(path, sizeof(path), setting->cgroup);
	path[setting->root_length] = '\0';

	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, "cannot open %s", path);
	for (const char *name; (name = strtok_r(rest, "/", &rest));) {
		AUTO_CLOSE int parent_fd = fd;

		fd = make_child(version, parent_fd, name, setting->controller, err);
		if (fd < 0)
			return error_prefix(err, "cgroup %.*s%s", (int)(name - path),
					    setting->cgroup, name);
	}
	return fd;
}

static int write_setting(const struct version *version, const struct setting *setting,
			 struct error *err)
{
	AUTO_CLOSE int fd = make_cgroup(version, setting, err);

	if (fd < 0)
		return -1;
	if (file_write_text(fd, setting->file, setting->value) < 0)
		return error_errno(err, "cannot write '%s' to %s/%s", setting->value,
				   setting->cgroup, setting->file);
	return 0;
}

static int join(const struct version *version, const char *cgroup, struct error *err)
{
	AUTO_CLOSE int fd = open(cgroup, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || file_write_text(fd, version->members_file, THE_WRITER) < 0)
		return error_errno(err, "cannot join the cgroup %s", cgroup);
	return 0;
}

/* A move takes a lock on every process of the host, so each cgroup is joined only once. */
static bool is_first_in_its_cgroup(const struct setting *settings, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (text_equal(settings[i].cgroup, settings[index].cgroup))
			return false;
	return true;
}

static int enter_new(const struct cgroup_config *config, const char *parent, const char *id,
		     struct error *err)
{
	const struct version *version = &versions[config->version];
	size_t count = config->settings.count;
	AUTO_FREE struct setting *settings = calloc(count, sizeof(*settings));

	if (!settings)
		return error_errno(err, "cannot store the cgroup settings");
	for (size_t i = 0; i < count; i++)
		if (locate(version, config->settings.items[i], parent, id, &settings[i], err) < 0)
			return -1;
	for (size_t i = 0; i < count; i++)
		if (write_setting(version, &settings[i], err) < 0)
			return -1;
	for (size_t i = 0; i < count; i++)
		if (is_first_in_its_cgroup(settings, i) &&
		    join(version, settings[i].cgroup, err) < 0)
			return -1;
	return 0;
}

static int enter_existing(const struct cgroup_config *config, const char *parent, struct error *err)
{
	const struct version *version = &versions[config->version];
	char cgroup[PATH_MAX];

	if (find_hierarchy(version, NULL, cgroup, err) < 0)
		return -1;
	if (!text_append(cgroup, sizeof(cgroup), "/%s", parent))
		return error_set(err, "the cgroup's path is too long");
	if (access(cgroup, F_OK) == 0)
		return join(version, cgroup, err);
	if (config->parent)
		warnx("warning: there is no cgroup %s to join", cgroup);
	return 0;
}

int cgroup_enter(const struct cgroup_config *config, const char *default_parent, const char *id,
		 struct error *err)
{
	const char *parent = config->parent ?: default_parent;

	if (config->settings.count)
		return enter_new(config, parent, id, err);
	if (config->version == 2)
		return enter_existing(config, parent, err);
	if (config->parent)
		warnx("warning: in version 1, --parent-cgroup has no effect without --cgroup");
	return 0;
}
