/* The operations on a file's attributes. */
#include <fcntl.h>
#include <sys/statfs.h>

#include "sandbox/files/place.h"

/* The guest sees one device, so the inode numbers of any other that is mounted inside are moved. */
static uint64_t inode_number(const struct files_server *server, const struct stat *status)
{
	return status->st_ino ^ ((uint64_t)(status->st_dev ^ server->top_device) << 40);
}

/* Whoever asks is the owner: the guest's users are all the same user to the host. */
struct fuse_attr reply_attributes(const struct request *request, const struct stat *status)
{
	return (struct fuse_attr){
		.ino = inode_number(request->server, status),
		.size = status->st_size,
		.blocks = status->st_blocks,
		.atime = status->st_atim.tv_sec,
		.mtime = status->st_mtim.tv_sec,
		.ctime = status->st_ctim.tv_sec,
		.atimensec = status->st_atim.tv_nsec,
		.mtimensec = status->st_mtim.tv_nsec,
		.ctimensec = status->st_ctim.tv_nsec,
		.mode = status->st_mode,
		.nlink = status->st_nlink,
		.uid = request->header.uid,
		.gid = request->header.gid,
		.blksize = status->st_blksize,
	};
}

static int reply_status_of(struct request *request, int fd)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;

	struct fuse_attr_out reply = { .attr = reply_attributes(request, &status) };

	reply_append(request, &reply, sizeof(reply));
	return 0;
}

/* An open file may have no name left, and fstat() and fchmod() do not name their handle. */
static struct handle *any_handle(struct request *request, bool writable)
{
	struct node *node = nodes_find(&request->server->nodes, request->header.nodeid);
	struct handle *handle;

	if (node)
		LIST_FOREACH(handle, &node->handles, link)
			if (handle->writable || !writable)
				return handle;
	return NULL;
}

int op_getattr(struct request *request)
{
	const struct handle *handle = any_handle(request, false);

	if (handle)
		return reply_status_of(request, handle->fd);

	PLACE(place);

	return place_find(request, request->header.nodeid, &place) ?:
		       reply_status_of(request, place.fd);
}

static int set_size(struct request *request, int fd, const char *path, bool is_open)
{
	AUTO_CLOSE int opened = is_open ? -1 : place_reopen(request, fd, O_WRONLY);

	if (!is_open && opened < 0)
		return opened;
	if (ftruncate(is_open ? fd : opened, (off_t)request->setattr.size) < 0)
		return -errno;
	report(request, FILES_WRITTEN, path);
	return 0;
}

static int set_mode(struct request *request, int fd, const char *path)
{
	if (fchmodat(request->server->config.proc_fd, fd_name(fd).text,
		     harmless_mode(request->setattr.mode), 0) < 0)
		return -errno;
	report(request, FILES_MODE_CHANGED, path);
	return 0;
}

static struct timespec time_to_set(bool given, bool now, uint64_t seconds, uint32_t nanoseconds)
{
	return (struct timespec){ (time_t)seconds, !given ? UTIME_OMIT :
						   now	  ? UTIME_NOW :
							    (long)nanoseconds };
}

static int set_times(struct request *request, int fd)
{
	const struct fuse_setattr_in *in = &request->setattr;
	const struct timespec times[] = {
		time_to_set(in->valid & FATTR_ATIME, in->valid & FATTR_ATIME_NOW, in->atime,
			    in->atimensec),
		time_to_set(in->valid & FATTR_MTIME, in->valid & FATTR_MTIME_NOW, in->mtime,
			    in->mtimensec),
	};

	return outcome(utimensat(request->server->config.proc_fd, fd_name(fd).text, times, 0));
}

/* A change of owner succeeds and does nothing, since root's tar and cp -a insist on making one. */
static int set_attributes(struct request *request, int fd, const char *path, bool is_open)
{
	uint32_t valid = request->setattr.valid;
	int result = 0;

	if (valid & FATTR_SIZE)
		result = set_size(request, fd, path, is_open);
	if (!result && (valid & FATTR_MODE))
		result = set_mode(request, fd, path);
	if (!result && (valid & (FATTR_ATIME | FATTR_MTIME)))
		result = set_times(request, fd);
	return result ?: reply_status_of(request, fd);
}

int op_setattr(struct request *request)
{
	const struct handle *handle = any_handle(request, true);
	char path[PATH_MAX];

	if (handle)
		return set_attributes(request, handle->fd,
				      nodes_handle_path(&request->server->nodes, handle, path),
				      true);

	PLACE(place);
	int result = place_find_to_change(request, request->header.nodeid, &place);

	if (result)
		return result;
	if ((request->setattr.valid & FATTR_SIZE) && !S_ISREG(place.status.st_mode))
		return -EINVAL;
	if ((request->setattr.valid & FATTR_MODE) && S_ISLNK(place.status.st_mode))
		return -EOPNOTSUPP;
	return set_attributes(request, place.fd, place.path, false);
}

/* A .git is itself protected, and yet files can be made in it. */
static bool is_writable(const struct request *request, const struct place *place)
{
	const struct files_config *config = &request->server->config;

	if (!S_ISDIR(place->status.st_mode))
		return !place_objection(request, place);

	struct rule_state inside = rules_step(config->rules, &place->state, "");

	return !config->read_only && !rules_judge(config->rules, &inside).protected;
}

int op_access(struct request *request)
{
	int mode = (int)(request->access.mask & (R_OK | W_OK | X_OK));
	PLACE(place);
	int result = place_find(request, request->header.nodeid, &place);

	if (result)
		return result;
	if ((mode & W_OK) && !is_writable(request, &place))
		return -EROFS;
	/* The guest executes a file by reading it, whatever the host's mount allows. */
	if ((mode & X_OK) && S_ISREG(place.status.st_mode)) {
		if (!(place.status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
			return -EACCES;
		mode = (mode & ~X_OK) | R_OK;
	}
	return outcome(faccessat(request->server->config.proc_fd, fd_name(place.fd).text, mode, 0));
}

int op_statfs(struct request *request)
{
	struct statfs status;

	if (fstatfs(request->server->config.top_fd, &status) < 0)
		return -errno;

	const struct fuse_kstatfs reply = {
		.blocks = status.f_blocks,
		.bfree = status.f_bfree,
		.bavail = status.f_bavail,
		.files = status.f_files,
		.ffree = status.f_ffree,
		.bsize = status.f_bsize,
		.frsize = status.f_frsize,
		.namelen = MIN(status.f_namelen, NAME_MAX),
	};

	reply_append(request, &reply, sizeof(reply));
	return 0;
}
