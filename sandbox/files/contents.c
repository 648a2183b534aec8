/* The operations that open files and directories, and read and write them. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "sandbox/files/place.h"

/* No file system's clock is coarser. */
#define TIMESTAMP_STEP_S 2

static bool has_room_for_handle(const struct request *request)
{
	return request->server->nodes.handle_count < HANDLES_MAX;
}

static bool is_for_writing(uint32_t flags)
{
	return (flags & O_ACCMODE) != O_RDONLY;
}

/* Takes the descriptor, which may be a negative errno instead. */
static int reply_handle(struct request *request, struct node *node, int fd, const char *path,
			uint32_t flags, uint32_t reply_flags)
{
	if (fd < 0)
		return fd;

	struct handle *handle = node ? nodes_open(&request->server->nodes, node, fd, path) : NULL;

	if (!handle) {
		close(fd);
		return -ENOMEM;
	}
	handle->writable = is_for_writing(flags);
	handle->written = flags & O_TRUNC;
	if (handle->written)
		report(request, FILES_WRITTEN, path);

	struct fuse_open_out reply = { .fh = handle->id, .open_flags = reply_flags };

	reply_append(request, &reply, sizeof(reply));
	return 0;
}

/* A time stamp proves that nothing has changed only if a change would have given it a new one. */
static bool is_unchanged_since_last_open(struct node *node, const struct stat *status)
{
	const struct timespec before = node->cached_ctime, now = status->st_ctim;
	bool settled =
		now.tv_sec + TIMESTAMP_STEP_S < (time_t)(clock_ns(CLOCK_REALTIME) / NS_PER_S);

	node->cached_ctime = settled ? now : (struct timespec){ 0 };
	return before.tv_sec && before.tv_sec == now.tv_sec && before.tv_nsec == now.tv_nsec;
}

int op_open(struct request *request)
{
	uint32_t flags = request->open.flags & (O_ACCMODE | O_TRUNC);
	PLACE(place);
	int result = (flags == O_RDONLY ? place_find : place_find_to_change)(
		request, request->header.nodeid, &place);

	if (result)
		return result;
	/* The guest's kernel opens pipes and devices of its own, never the host's. */
	if (!S_ISREG(place.status.st_mode))
		return -EACCES;
	if (!has_room_for_handle(request))
		return -ENFILE;
	return reply_handle(
		request, place.node, place_reopen(request, place.fd, (int)flags), place.path, flags,
		is_unchanged_since_last_open(place.node, &place.status) ? FOPEN_KEEP_CACHE : 0);
}

int op_create(struct request *request)
{
	uint32_t flags = request->create.flags & O_ACCMODE;
	DENTRY(entry);
	int result =
		dentry_find_to_change(request, request->header.nodeid, request->strings[0], &entry);

	if (result)
		return result;
	if (!has_room_for_handle(request))
		return -ENFILE;

	AUTO_CLOSE int fd =
		openat(entry.directory_fd, entry.name, (int)flags | O_CREAT | O_EXCL | O_CLOEXEC,
		       harmless_mode(request->create.mode));
	struct stat status;

	/* The file has appeared since the guest looked. It is to look again, and open that. */
	if (fd < 0 && errno == EEXIST && !(request->create.flags & O_EXCL))
		return -ESTALE;
	if (fd < 0 || fstat(fd, &status) < 0)
		return -errno;
	report(request, FILES_CREATED, entry.path);
	return reply_handle(request, reply_entry(request, entry.name, &status), take_fd(&fd),
			    entry.path, flags, 0);
}

int op_opendir(struct request *request)
{
	PLACE(place);
	int result = place_find(request, request->header.nodeid, &place);

	if (result)
		return result;
	if (!has_room_for_handle(request))
		return -ENFILE;
	return reply_handle(request, place.node,
			    place_reopen(request, place.fd, O_RDONLY | O_DIRECTORY), place.path,
			    O_RDONLY, 0);
}

static struct handle *find_handle(struct request *request, uint64_t id)
{
	return nodes_find_handle(&request->server->nodes, request->header.nodeid, id);
}

int op_release(struct request *request)
{
	struct handle *handle = find_handle(request, request->release.fh);

	if (!handle)
		return -ESTALE;
	nodes_close(&request->server->nodes, handle);
	return 0;
}

int op_read(struct request *request)
{
	const struct handle *handle = find_handle(request, request->read.fh);

	if (!handle)
		return -ESTALE;
	if (request->read.size > MOUNT_DATA_MAX)
		return -EINVAL;

	ssize_t count =
		fd_pread_all(handle->fd, request->reply, request->read.size, request->read.offset);

	request->reply_length = (size_t)MAX(count, 0);
	return outcome(count);
}

static int find_handle_to_write(struct request *request, uint64_t id, int *fd)
{
	struct handle *handle = find_handle(request, id);
	char path[PATH_MAX];

	if (!handle)
		return -ESTALE;
	if (!handle->writable)
		return -EBADF;
	if (!handle->written)
		report(request, FILES_WRITTEN,
		       nodes_handle_path(&request->server->nodes, handle, path));
	handle->written = true;
	*fd = handle->fd;
	return 0;
}

int op_write(struct request *request)
{
	const struct fuse_write_in *in = &request->write;
	const struct iovec data = { (void *)request->data, request->data_length };
	/* Only the host knows where the end is while others append too. */
	bool appends = (in->flags & O_APPEND) && !(in->write_flags & FUSE_WRITE_CACHE);
	int fd;

	if (in->size != request->data_length || in->offset > INT64_MAX)
		return -EINVAL;

	int result = find_handle_to_write(request, in->fh, &fd);

	if (result)
		return result;

	ssize_t count = pwritev2(fd, &data, 1, (off_t)in->offset, appends ? RWF_APPEND : 0);
	struct fuse_write_out reply = { .size = (uint32_t)count };

	reply_append(request, &reply, sizeof(reply));
	return outcome(count);
}

int op_fallocate(struct request *request)
{
	const struct fuse_fallocate_in *in = &request->fallocate;
	int fd;

	if (in->mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		return -EOPNOTSUPP;
	return find_handle_to_write(request, in->fh, &fd) ?:
		       outcome(fallocate(fd, (int)in->mode, (off_t)in->offset, (off_t)in->length));
}

int op_lseek(struct request *request)
{
	const struct fuse_lseek_in *in = &request->lseek;
	const struct handle *handle = find_handle(request, in->fh);

	if (!handle)
		return -ESTALE;

	off_t offset = lseek(handle->fd, (off_t)in->offset, (int)in->whence);
	struct fuse_lseek_out reply = { (uint64_t)offset };

	reply_append(request, &reply, sizeof(reply));
	return outcome(offset);
}

int op_fsync(struct request *request)
{
	const struct handle *handle = find_handle(request, request->fsync.fh);
	bool data_only = request->fsync.fsync_flags & FUSE_FSYNC_FDATASYNC;

	return handle ? outcome((data_only ? fdatasync : fsync)(handle->fd)) : -ESTALE;
}

int op_readlink(struct request *request)
{
	PLACE(place);
	int result = place_find(request, request->header.nodeid, &place);

	if (result)
		return result;

	ssize_t length = readlinkat(place.fd, "", (char *)request->reply, PATH_MAX - 1);

	request->reply_length = (size_t)MAX(length, 0);
	return outcome(length);
}

/* False if the reply has no room for it. */
static bool reply_dirent(struct request *request, const struct dirent64 *found)
{
	const struct fuse_dirent dirent = { found->d_ino, (uint64_t)found->d_off,
					    strlen(found->d_name), found->d_type };
	const size_t end = request->reply_length + FUSE_DIRENT_SIZE(&dirent);

	if (end > MIN(request->read.size, MOUNT_DATA_MAX))
		return false;
	reply_append(request, &dirent, FUSE_NAME_OFFSET);
	reply_append(request, found->d_name, dirent.namelen);
	reply_append(request, &(uint64_t){ 0 }, end - request->reply_length);
	return true;
}

static bool is_listed(const struct request *request, const struct rule_state *directory,
		      const char *name)
{
	return text_equal(name, ".") || text_equal(name, "..") ||
	       !dentry_is_hidden(request, directory, name);
}

int op_readdir(struct request *request)
{
	const struct handle *handle = find_handle(request, request->read.fh);
	_Alignas(struct dirent64) char batch[4 * KIB];
	ssize_t length;

	if (!handle)
		return -ESTALE;
	if (lseek(handle->fd, (off_t)request->read.offset, SEEK_SET) < 0)
		return -errno;

	struct rule_state state = rules_walk(request->server->config.rules, handle->path);

	while ((length = getdents64(handle->fd, batch, sizeof(batch))) > 0) {
		for (const char *next = batch; next < batch + length;) {
			const struct dirent64 *found = (const void *)next;

			if (is_listed(request, &state, found->d_name) &&
			    !reply_dirent(request, found))
				return 0;
			next += found->d_reclen;
		}
	}
	return outcome(length);
}
