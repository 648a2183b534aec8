#include "jailer/config.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/options.h"
#include "base/text.h"
#include "jailer/beneath.h"

/* To the kernel this id means "no change", which would leave the monitor as root. */
#define NO_OWNER UINT32_MAX

static int set_number(uint32_t *field, const char *value, uint32_t min, uint32_t max,
		      struct error *err)
{
	uint64_t number;

	if (!text_to_u64(value, max, &number) || number < min)
		return error_set(err, "'%s' is not a number from %u to %u", value, min, max);
	*field = (uint32_t)number;
	return 0;
}

static int set_owner(void *field, const char *value, struct error *err)
{
	return set_number(field, value, 0, NO_OWNER - 1, err);
}

static int set_pid(void *field, const char *value, struct error *err)
{
	return set_number(field, value, 1, INT32_MAX, err);
}

static int set_cgroup_version(void *field, const char *value, struct error *err)
{
	return set_number(field, value, 1, 2, err);
}

static int set_exec_file(void *field, const char *value, struct error *err)
{
	AUTO_FREE char *path = realpath(value, NULL);
	struct stat status;

	if (!path || stat(path, &status) < 0)
		return error_errno(err, "cannot find %s", value);
	if (!S_ISREG(status.st_mode) || !(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
		return error_set(err, "%s is not an executable file", value);
	return option_string(field, take_pointer(&path), err);
}

static int set_parent_cgroup(void *field, const char *value, struct error *err)
{
	if (value[0] == '/' || !beneath_is_plain(value))
		return error_set(err, "'%s' is not a relative path without '.' or '..'", value);
	return option_string(field, value, err);
}

static int add_cgroup_setting(void *field, const char *value, struct error *err)
{
	if (!cgroup_is_setting(value))
		return error_set(err, "'%s' is not of the form CONTROLLER.PROPERTY=VALUE", value);
	return option_list(field, value, err);
}

static int add_limit(void *field, const char *value, struct error *err)
{
	struct config_limits *limits = field;
	const char *file_size = text_after(value, "fsize=");
	const char *open_files = text_after(value, "no-file=");
	struct config_limit *limit = file_size ? &limits->file_size : &limits->open_files;

	if (!file_size && !open_files)
		return error_set(err, "'%s' is neither fsize=N nor no-file=N", value);
	limit->given = true;
	return option_u64(&limit->value, file_size ?: open_files, err);
}

int config_insert_bind(struct config_binds *binds, size_t index, struct confine_bind bind,
		       struct error *err)
{
	struct confine_bind *items = reallocarray(binds->items, binds->count + 1, sizeof(*items));

	if (!items)
		return error_errno(err, "cannot store the bind of %s", bind.host);
	memmove(items + index + 1, items + index, (binds->count - index) * sizeof(*items));
	items[index] = bind;
	binds->items = items;
	binds->count++;
	return 0;
}

static int add_any_bind(struct config_binds *binds, const char *value, bool read_only,
			struct error *err)
{
	const char *colon = strrchr(value, ':');

	if (!colon || colon == value)
		return error_set(err, "'%s' is not of the form HOST:JAIL", value);
	if (!beneath_is_plain(colon + 1))
		return error_set(err,
				 "'%s' is not a path below the jail's root without '.' or '..'",
				 colon + 1);

	char host[PATH_MAX];

	if (!text_format(host, sizeof(host), "%.*s", (int)(colon - value), value))
		return error_set(err, "the host's path is too long");

	struct confine_bind bind = { realpath(host, NULL), colon + 1, read_only };

	if (!bind.host)
		return error_errno(err, "cannot find %s", host);
	return config_insert_bind(binds, binds->count, bind, err);
}

static int add_bind(void *field, const char *value, struct error *err)
{
	return add_any_bind(field, value, false, err);
}

static int add_read_only_bind(void *field, const char *value, struct error *err)
{
	return add_any_bind(field, value, true, err);
}

#define FIELD(member) offsetof(struct config, member)

static const struct option_spec options[] = {
	{ "id", "ID", option_id, FIELD(id), "Name of the jail and of the microVM",
	  OPTION_REQUIRED },
	{ "exec-file", "PATH", set_exec_file, FIELD(exec_file), "The static program to run",
	  OPTION_REQUIRED },
	{ "uid", "N", set_owner, FIELD(uid), "User to run it as" },
	{ "gid", "N", set_owner, FIELD(gid), "Group to run it as" },
	{ "rootless", NULL, option_switch, FIELD(rootless),
	  "Use a user namespace in place of root" },
	{ "chroot-base-dir", "DIR", option_string, FIELD(base_dir),
	  "Where jails go (default: /srv/jailer)" },
	{ "bind", "HOST:JAIL", add_bind, FIELD(binds), "Show a host file or directory in the jail",
	  OPTION_REPEATABLE },
	{ "ro-bind", "HOST:JAIL", add_read_only_bind, FIELD(binds), "The same, read-only",
	  OPTION_REPEATABLE },
	{ "share-exec-file", NULL, option_switch, FIELD(share_exec_file),
	  "Bind the program instead of copying it" },
	{ "netns", "PATH", option_string, FIELD(netns), "Join this network namespace" },
	{ "new-net-ns", NULL, option_switch, FIELD(new_net_ns), "Make an empty network namespace" },
	{ "new-pid-ns", NULL, option_switch, FIELD(new_pid_ns), "Run as PID 1 of a new namespace" },
	{ "daemonize", NULL, option_switch, FIELD(daemonize),
	  "Run in the background, on /dev/null" },
	{ "die-with-parent", "PID", set_pid, FIELD(parent),
	  "Stay a child of the caller, PID, and end with it" },
	{ "resource-limit", "KIND=N", add_limit, FIELD(limits),
	  "Limit fsize, or no-file (default: 2048)", OPTION_REPEATABLE },
	{ "cgroup", "FILE=VALUE", add_cgroup_setting, FIELD(cgroup.settings),
	  "Run in a new cgroup with this value", OPTION_REPEATABLE },
	{ "cgroup-version", "1|2", set_cgroup_version, FIELD(cgroup.version),
	  "Which cgroups to use (default: 1)" },
	{ "parent-cgroup", "PATH", set_parent_cgroup, FIELD(cgroup.parent),
	  "Where it goes (default: the program's name)" },
	{ "help", NULL, option_switch, FIELD(help), "Print this help", OPTION_OVERRIDES, 'h' },
	{ "version", NULL, option_switch, FIELD(version), "Print the version", OPTION_OVERRIDES },
	{},
};

static int check_combination(const struct config *config, struct error *err)
{
	if (!config->rootless && (config->uid == NO_OWNER || config->gid == NO_OWNER))
		return error_set(err, "--uid and --gid are required, except with --rootless");
	if (config->netns && config->new_net_ns)
		return error_set(err, "--netns and --new-net-ns exclude each other");
	if (config->daemonize && config->parent)
		return error_set(err, "--daemonize and --die-with-parent exclude each other");
	if (!config->rootless && geteuid() != 0)
		return error_set(err, "only root can make a jail without --rootless");
	return 0;
}

int config_parse(struct config *config, int argc, char *const argv[], struct error *err)
{
	*config = (struct config){
		.base_dir = "/srv/jailer",
		.uid = NO_OWNER,
		.gid = NO_OWNER,
		.cgroup.version = 1,
	};
	int rest = options_parse(options, argc, argv, config, err);

	if (rest < 0)
		return -1;
	if (config->help || config->version)
		return 0;
	if (rest < argc && !text_equal(argv[rest - 1], "--"))
		return error_set(err, "unexpected '%s': the monitor's arguments go after --",
				 argv[rest]);
	if (check_combination(config, err) < 0)
		return -1;

	config->arguments = argv + rest;
	config->argument_count = (size_t)(argc - rest);
	config->name = strrchr(config->exec_file, '/') + 1;
	if (config->uid == NO_OWNER)
		config->uid = geteuid();
	if (config->gid == NO_OWNER)
		config->gid = getegid();
	return 0;
}

void config_print_help(FILE *out)
{
	fputs("Usage: hutch-jailer --id ID --exec-file PATH --uid N --gid N [OPTION...] [-- ARG...]\n"
	      "Runs a monitor with no privilege, in the jail DIR/PROGRAM/ID/root.\n\n",
	      out);
	options_print_help(options, out);
}
