#include "sandbox/keeper/jail.h"

#include <cap-ng.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "base/unix_socket.h"

/* Past the ids that distributions give to users, to their subordinates, and to containers. */
#define FIRST_UID 0x70000000

bool jail_can_have_own_uid(void)
{
	static const unsigned int needed[] = { CAP_CHOWN,  CAP_DAC_OVERRIDE, CAP_FOWNER,
					       CAP_KILL,   CAP_MKNOD,	     CAP_SETGID,
					       CAP_SETUID, CAP_SYS_ADMIN,    CAP_SETPCAP };

	if (geteuid() != 0 || capng_get_caps_process() < 0)
		return false;
	ARRAY_FOR_EACH(capability, needed)
		if (!capng_have_capability(CAPNG_EFFECTIVE, *capability))
			return false;
	return true;
}

/* No two keepers have one process id, whichever stores they serve. */
uid_t jail_spare_uid(void)
{
	return jail_can_have_own_uid() ? FIRST_UID + (uid_t)getpid() : 0;
}

int jail_create(struct jail *jail, const struct entry *sandbox, const char *program,
		uid_t spare_uid, struct error *err)
{
	char root[PATH_MAX];

	jail->root_fd = -1;
	if (entry_file_path(sandbox, JAIL_DIRECTORY, jail->base, err) < 0)
		return -1;
	if (path_remove_tree(jail->base) < 0)
		return error_errno(err, "cannot delete %s", jail->base);
	if (!text_format(root, sizeof(root), "%s/%s/" JAIL_ID "/root", jail->base, program))
		return error_set(err, "the path of hutch's directory is too long");
	if (path_make_directories(root, S_IRWXU) < 0 ||
	    (jail->root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
		return error_errno(err, "cannot create %s", root);
	jail->uid = spare_uid;
	if (!spare_uid || fchownat(jail->root_fd, "", spare_uid, spare_uid, AT_EMPTY_PATH) == 0)
		return 0;
	if (errno == EIO || errno == ENOSPC || errno == ENOMEM)
		return error_errno(err, "cannot give %s to the monitor's user", root);
	/* It is of no use in a user namespace that lacks it, or where files cannot record it. */
	jail->uid = 0;
	return 0;
}

void jail_remove(struct jail *jail)
{
	if (!jail->base[0])
		return;
	close_fd(&jail->root_fd);
	path_remove_tree(jail->base);
	jail->base[0] = '\0';
}

int jail_lend(struct jail *jail, const struct entry *entry, const char *file, const char *name,
	      struct error *err)
{
	/* An earlier loan may have proved impossible to end. */
	jail_take_back(jail, name);
	if ((jail->uid && fchownat(entry->fd, file, jail->uid, jail->uid, 0) < 0) ||
	    linkat(entry->fd, file, jail->root_fd, name, 0) < 0)
		return error_errno(err, "cannot link %s/%s into the jail", entry->path, file);
	return 0;
}

void jail_take_back(struct jail *jail, const char *name)
{
	unlinkat(jail->root_fd, name, 0);
}

int jail_connect(const struct jail *jail, const char *name)
{
	AUTO_CLOSE int fd = openat(jail->root_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	char path[32];

	if (fd < 0)
		return -1;
	text_format(path, sizeof(path), "/proc/self/fd/%d", fd);
	return unix_connect(path, SOCK_NONBLOCK);
}

/* It is bound outside the root, where the monitor cannot put another file in its place. */
int jail_listen(struct jail *jail, const char *name)
{
	char path[64 + NAME_MAX];

	text_format(path, sizeof(path), "/proc/self/fd/%d/../%s", jail->root_fd, name);

	AUTO_CLOSE int fd = unix_listen(path);

	if (fd < 0 || (jail->uid && chown(path, jail->uid, jail->uid) < 0) ||
	    renameat(AT_FDCWD, path, jail->root_fd, name) < 0)
		return -1;
	return take_fd(&fd);
}
