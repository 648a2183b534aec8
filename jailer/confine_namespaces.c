#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "jailer/confine.h"

static int map_id(int proc_fd, const char *path, unsigned int inside, unsigned int outside,
		  struct error *err)
{
	char line[32];

	text_format(line, sizeof(line), "%u %u 1", inside, outside);
	if (file_write_text(proc_fd, path, line) < 0)
		return error_errno(err, "cannot write /proc/%s", path);
	return 0;
}

int confine_user_namespace_at(int proc_fd, uid_t uid, gid_t gid, struct error *err)
{
	uid_t host_uid = geteuid();
	gid_t host_gid = getegid();

	if (unshare(CLONE_NEWUSER) < 0)
		return error_errno(err,
				   "cannot make a user namespace (does this host allow them?)");
	if (file_write_text(proc_fd, "self/setgroups", "deny") < 0)
		return error_errno(err, "cannot write /proc/self/setgroups");
	if (map_id(proc_fd, "self/uid_map", uid, host_uid, err) < 0)
		return -1;
	return map_id(proc_fd, "self/gid_map", gid, host_gid, err);
}

int confine_user_namespace(uid_t uid, gid_t gid, struct error *err)
{
	AUTO_CLOSE int proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (proc_fd < 0)
		return error_errno(err, "cannot open /proc");
	return confine_user_namespace_at(proc_fd, uid, gid, err);
}

int confine_namespaces(const char *host_name, bool new_network, struct error *err)
{
	int always = CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

	if (unshare(always | (new_network ? CLONE_NEWNET : 0)) < 0)
		return error_errno(err, "cannot make new namespaces");
	if (sethostname(host_name, strlen(host_name)) < 0)
		return error_errno(err, "cannot set the host name to %s", host_name);
	return 0;
}
