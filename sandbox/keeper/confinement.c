#include "sandbox/keeper/confinement.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"
#include "jailer/confine.h"
#include "sandbox/keeper/cgroup.h"

/* The network's is for the abstract Unix sockets, which no root directory hides. */
static int enter_namespaces(struct error *err)
{
	/* A caller who can make these as it is keeps its privilege over other users' files. */
	if (confine_namespaces("keeper", true, err) == 0)
		return 0;
	if (confine_user_namespace(geteuid(), getegid(), err) < 0)
		return -1;
	return confine_namespaces("keeper", true, err);
}

/* The store is one mount, as a hard link cannot join two. */
static int enter_root(const struct machine *machine, struct error *err)
{
	char store[PATH_MAX], cgroup[PATH_MAX];
	const struct confine_bind binds[] = {
		{ store, store },
		{ "/proc/self/fd", "/proc/self/fd" },
		{ cgroup, cgroup, .read_only = true },
	};

	if (store_path(store, err) < 0)
		return -1;
	return confine_empty_root(binds,
				  ARRAY_SIZE(binds) - !cgroup_locate(machine->cgroup, cgroup), err);
}

/* These are of the host's mounts. Through the standard streams, root could change /dev/null. */
static int replace_descriptors(const struct entry *sandbox, struct error *err)
{
	AUTO_CLOSE int fd = open(sandbox->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int nothing_fd = event_open();

	if (fd < 0 || flock(fd, LOCK_SH) < 0 || dup3(fd, sandbox->fd, O_CLOEXEC) < 0)
		return error_errno(err, "cannot open %s", sandbox->path);
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		if (nothing_fd < 0 || dup2(nothing_fd, stream) < 0)
			return error_errno(err, "cannot replace the standard streams");
	return 0;
}

int confinement_enter(const struct machine *machine, struct error *err)
{
	confine_environment("HUTCH_");
	if (enter_namespaces(err) < 0 || enter_root(machine, err) < 0 ||
	    replace_descriptors(machine->sandbox, err) < 0 ||
	    confine_capabilities_of_parent(machine->spare_uid, err) < 0 ||
	    confine_thread(CONFINE_KEEPER, err) < 0)
		return error_prefix(err, "cannot confine the keeper ('hutch doctor' may say why)");
	return 0;
}
