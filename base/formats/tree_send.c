#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <search.h>
#include <sys/stat.h>

#include "base/formats/tree.h"
#include "base/formats/tree_trail.h"
#include "base/text.h"

#define CHUNK_SIZE (64 * KIB)
#define REMEMBERED_MAX (32 * MIB)
#define LINK_PATH_MAX (FRAME_PAYLOAD_MAX - TREE_ENTRY_SIZE - NAME_MAX - 1)

struct level {
	DIR *directory;
	size_t path_length;
};

/* A file that has been sent, and has other names. */
struct original {
	struct file_id id;
	char path[];
};

struct sender {
	struct wire *wire;
	struct copy_totals *totals;
	struct error *err;
	struct trail trail;
	size_t top_length; /* of the trail's path */
	void *originals;   /* for tsearch() */
	size_t original_count;
	size_t remembered_bytes;
};

static bool is_dots(const char *name)
{
	return text_equal(name, ".") || text_equal(name, "..");
}

void tree_name(const char *path, char name[NAME_MAX + 1])
{
	size_t end = strlen(path);

	while (end && path[end - 1] == '/')
		end--;

	const char *slash = memrchr(path, '/', end);
	const char *start = slash ? slash + 1 : path;

	text_format(name, NAME_MAX + 1, "%.*s", (int)(path + end - start), start);
	if (!*name || is_dots(name))
		text_copy(name, NAME_MAX + 1, ".");
}

static int cannot_read(struct sender *sender)
{
	return error_errno(sender->err, "cannot read %s", trail_path(&sender->trail));
}

static int send_frame(struct sender *sender, enum tree_frame type, const void *payload,
		      size_t length)
{
	if (wire_has_frame(sender->wire))
		return error_set(sender->err, "the other end stopped the copy");
	return wire_send(sender->wire, type, payload, length, sender->err);
}

static int send_entry(struct sender *sender, enum tree_frame type, const char *name,
		      const struct stat *status, const char *link)
{
	AUTO_BUF struct buf entry = { 0 };

	buf_append_le(&entry, status->st_mode & (ALLPERMS | TREE_ORIGINAL), FRAME_WORD);
	buf_append_le(&entry, (uint64_t)status->st_mtim.tv_sec, 2 * FRAME_WORD);
	buf_append_le(&entry, (uint64_t)status->st_mtim.tv_nsec, FRAME_WORD);
	if (sender->trail.levels.length)
		buf_printf(&entry, "%s", name);
	if (link)
		buf_printf(&entry, "%c%s", '\0', link);
	return entry.failed ? cannot_read(sender) :
			      send_frame(sender, type, entry.data, entry.length);
}

/* Moves to the next data. A file system that cannot tell where that is has no holes. */
static int skip_hole(struct sender *sender, int fd, off_t *offset, off_t size)
{
	off_t data = lseek(fd, *offset, SEEK_DATA);

	if (data < 0 && errno == ENXIO && *offset < size)
		data = lseek(fd, size, SEEK_SET);
	if (data <= *offset)
		return 0;

	uint64_t length = htole64((uint64_t)(data - *offset));

	*offset = data;
	return send_frame(sender, TREE_HOLE, &length, sizeof(length));
}

/* Up to the end, wherever that turns out to be: a file in /proc does not know its size. */
static int send_contents(struct sender *sender, int fd, const struct stat *status)
{
	static uint8_t chunk[CHUNK_SIZE];
	bool sparse = status->st_blocks * S_BLKSIZE < status->st_size;

	for (off_t offset = 0;;) {
		if (sparse && skip_hole(sender, fd, &offset, status->st_size) < 0)
			return -1;

		ssize_t count = read(fd, chunk, sizeof(chunk));

		if (count < 0)
			return cannot_read(sender);
		if (count == 0)
			return send_frame(sender, TREE_END, NULL, 0);
		if (send_frame(sender, TREE_DATA, chunk, (size_t)count) < 0)
			return -1;
		offset += count;
		sender->totals->bytes += (size_t)count;
	}
}

static const struct original *find_original(struct sender *sender, const struct stat *status)
{
	const struct file_id id = { status->st_dev, status->st_ino };
	struct original **known = tfind(&id, &sender->originals, file_id_compare);

	return known ? *known : NULL;
}

static bool remember_original(struct sender *sender, const struct stat *status)
{
	const char *path = trail_path(&sender->trail) + sender->top_length + 1;
	size_t size = strlen(path) + 1;

	if (size > LINK_PATH_MAX || sender->remembered_bytes > REMEMBERED_MAX ||
	    sender->original_count == TREE_ORIGINALS_MAX)
		return false;

	struct original *original = malloc(sizeof(*original) + size);

	if (!original)
		return false;
	original->id = (struct file_id){ status->st_dev, status->st_ino };
	memcpy(original->path, path, size);
	sender->original_count++;
	sender->remembered_bytes += size;
	if (tsearch(original, &sender->originals, file_id_compare))
		return true;
	free(original);
	return false;
}

static int send_file(struct sender *sender, int parent_fd, const char *name, struct stat *status)
{
	bool may_recur = status->st_nlink > 1 && sender->trail.levels.length;
	const struct original *original = may_recur ? find_original(sender, status) : NULL;

	if (original) {
		sender->totals->links++;
		return send_entry(sender, TREE_HARD_LINK, name, status, original->path);
	}
	if (may_recur && remember_original(sender, status))
		status->st_mode |= TREE_ORIGINAL;

	/* It may have been swapped for something else since it was looked at. */
	AUTO_CLOSE int fd =
		openat(parent_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return cannot_read(sender);
	sender->totals->files++;
	if (send_entry(sender, TREE_FILE, name, status, NULL) < 0)
		return -1;
	return send_contents(sender, fd, status);
}

static int send_symlink(struct sender *sender, int parent_fd, const char *name,
			const struct stat *status)
{
	char text[PATH_MAX];
	ssize_t length = readlinkat(parent_fd, name, text, sizeof(text) - 1);

	if (length < 0)
		return cannot_read(sender);
	text[length] = '\0';
	sender->totals->links++;
	return send_entry(sender, TREE_SYMLINK, name, status, text);
}

static int enter_directory(struct sender *sender, int parent_fd, const char *name,
			   const struct stat *status)
{
	AUTO_CLOSE int fd =
		openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return cannot_read(sender);
	if (send_entry(sender, TREE_DIRECTORY, name, status, NULL) < 0)
		return -1;

	struct level level = { fdopendir(fd), sender->trail.path.length };

	if (!level.directory)
		return cannot_read(sender);
	take_fd(&fd);
	sender->totals->directories++;
	if (trail_push(&sender->trail, &level, sizeof(level)))
		return 0;
	closedir(level.directory);
	return cannot_read(sender);
}

static int visit(struct sender *sender, int parent_fd, const char *name)
{
	bool is_top = !sender->trail.levels.length;
	struct stat status;

	if (sender->trail.path.failed)
		return cannot_read(sender);
	/* What has gone since its directory was listed is simply not there. */
	if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT && !is_top ? 0 : cannot_read(sender);
	if (S_ISDIR(status.st_mode))
		return enter_directory(sender, parent_fd, name, &status);
	if (S_ISREG(status.st_mode))
		return send_file(sender, parent_fd, name, &status);
	if (S_ISLNK(status.st_mode))
		return send_symlink(sender, parent_fd, name, &status);
	if (is_top)
		return error_set(sender->err, "%s is not a file, a directory or a link", name);
	sender->totals->skipped++;
	return send_entry(sender, TREE_SPECIAL, name, &status, NULL);
}

static void leave_directory(struct sender *sender, struct level *level)
{
	closedir(level->directory);
	trail_pop(&sender->trail, sizeof(*level));
}

static int step(struct sender *sender, struct level *level)
{
	trail_move(&sender->trail, level->path_length, NULL);
	errno = 0;

	const struct dirent *entry = readdir(level->directory);

	if (!entry && errno)
		return cannot_read(sender);
	if (!entry) {
		leave_directory(sender, level);
		return send_frame(sender, TREE_END, NULL, 0);
	}
	if (is_dots(entry->d_name))
		return 0;
	trail_move(&sender->trail, level->path_length, entry->d_name);
	return visit(sender, dirfd(level->directory), entry->d_name);
}

int tree_send(struct wire *wire, const char *path, struct copy_totals *totals, struct error *err)
{
	struct sender sender = { wire, totals, err, .top_length = strlen(path) };
	struct level *level;

	trail_start(&sender.trail, path);

	int result = visit(&sender, AT_FDCWD, path);

	while ((level = trail_level(&sender.trail, sizeof(*level)))) {
		if (result == 0)
			result = step(&sender, level);
		else
			leave_directory(&sender, level);
	}
	tdestroy(sender.originals, free);
	trail_free(&sender.trail);
	return result < 0 ? -1 : wire_flush(wire, err);
}
