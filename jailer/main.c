/* hutch-jailer: builds a jail while it has the privilege to, and runs the monitor in it without. */
#include <err.h>
#include <fcntl.h>
#include <sched.h>

#include "base/cleanup.h"
#include "jailer/files.h"
#include "jailer/launch.h"

/* The first line is the one that orchestrators know, with the release whose flags these are. */
#define VERSION_TEXT "Jailer v1.16.1\nhutch-jailer " HUTCH_VERSION

static int join_network(const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, "--netns: cannot open %s", path);
	if (setns(fd, CLONE_NEWNET) == 0)
		return 0;
	if (errno == EINVAL)
		return error_set(err, "--netns: %s is not a network namespace", path);
	return error_errno(err, "--netns: cannot join %s", path);
}

/* Inside a user namespace, root could not reach a bind's source in another user's directory. */
static int mount_then_enter_user_namespace(const struct config *config, struct error *err)
{
	AUTO_CLOSE int proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (proc_fd < 0)
		return error_errno(err, "cannot open /proc");
	if (confine_root(config->binds.items, config->binds.count, err) < 0)
		return -1;
	return confine_user_namespace_at(proc_fd, config->uid, config->gid, err);
}

static int enter_rootless(const struct config *config, struct error *err)
{
	/* A caller who can make these as it is keeps its privilege for the mounts too. */
	if (confine_namespaces(config->id, config->new_net_ns, err) == 0)
		return mount_then_enter_user_namespace(config, err);
	if (confine_user_namespace(config->uid, config->gid, err) < 0 ||
	    confine_namespaces(config->id, config->new_net_ns, err) < 0)
		return -1;
	return confine_root(config->binds.items, config->binds.count, err);
}

static int enter_jail(int root_fd, const struct config *config, struct error *err)
{
	/* A descriptor stays in the old mount namespace, but the working directory comes along. */
	if (fchdir(root_fd) < 0)
		return error_errno(err, "cannot enter the jail");
	if (config->rootless)
		return enter_rootless(config, err);
	if (confine_namespaces(config->id, config->new_net_ns, err) < 0)
		return -1;
	if (confine_root(config->binds.items, config->binds.count, err) < 0)
		return -1;
	files_allow_devices();
	return 0;
}

static int build_jail(struct config *config, struct error *err)
{
	if (config->netns && join_network(config->netns, err) < 0)
		return -1;

	/* The program is copied first, so that the cgroup is not charged for it. */
	AUTO_CLOSE int root_fd = files_make_root(config, err);

	if (root_fd < 0 || cgroup_enter(&config->cgroup, config->name, config->id, err) < 0 ||
	    files_furnish(root_fd, config, err) < 0)
		return -1;
	return enter_jail(root_fd, config, err);
}

static int run(struct config *config, struct error *err)
{
	struct launch launch;

	if (launch_prepare(&launch, config, err) < 0 || build_jail(config, err) < 0)
		return -1;
	return launch_monitor(&launch, err);
}

int main(int argc, char **argv)
{
	static struct config config;
	struct error err;

	if (config_parse(&config, argc, argv, &err) < 0)
		errx(EXIT_FAILURE, "%s", err.message);

	if (config.help)
		config_print_help(stdout);
	else if (config.version)
		puts(VERSION_TEXT);
	else if (run(&config, &err) < 0)
		errx(EXIT_FAILURE, "%s", err.message);
	return EXIT_SUCCESS;
}
