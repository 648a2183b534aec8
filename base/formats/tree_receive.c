/*
 * The stream is hostile. Every name in it is one component, and is used relative to the descriptor
 * of a directory that was itself opened that way, without following links. Nothing that exists is
 * ever opened for writing: a new file, or link, is made aside and renamed over the old one.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/formats/tree.h"
#include "base/formats/tree_trail.h"
#include "base/random.h"
#include "base/text.h"

#define INTO_DIRECTORY (O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct attributes {
	mode_t mode;
	struct timespec times[2];
};

struct tree_entry {
	enum tree_frame type;
	struct attributes attributes;
	bool is_original;
	int parent_fd;
	char name[NAME_MAX + 1];
	struct buf link; /* text */
};

struct level {
	int fd;
	size_t path_length;
	bool is_new;
	struct attributes attributes;
};

/* A name beside an entry's own. What is still there when it goes out of scope is removed. */
struct draft {
	int parent_fd;
	char name[sizeof(".hutch-0123456789abcdef")];
};

struct receiver {
	struct wire *wire;
	const struct tree_destination *destination;
	struct copy_totals *totals;
	struct error *err;
	struct trail trail;
	void *originals; /* for tsearch() */
	size_t original_count;
};

static void entry_free(struct tree_entry *entry)
{
	buf_free(&entry->link);
}

static struct draft draft_for(const struct tree_entry *entry)
{
	struct draft draft = { .parent_fd = entry->parent_fd };
	uint64_t number;

	random_fill(&number, sizeof(number));
	text_format(draft.name, sizeof(draft.name), ".hutch-%016" PRIx64, number);
	return draft;
}

static void draft_remove(struct draft *draft)
{
	unlinkat(draft->parent_fd, draft->name, 0);
}

static int cannot_write(struct receiver *receiver)
{
	return error_errno(receiver->err, "cannot write %s", trail_path(&receiver->trail));
}

static int bad_frame(struct receiver *receiver)
{
	return error_set(receiver->err, "the other end sent a bad frame of type %u",
			 receiver->wire->frame.type);
}

static bool is_plain_name(const char *name)
{
	return *name && !strchr(name, '/') && !text_equal(name, ".") && !text_equal(name, "..");
}

static bool parse_entry(const struct receiver *receiver, struct tree_entry *entry)
{
	const struct frame *frame = &receiver->wire->frame;

	if (frame->type < TREE_DIRECTORY || frame->type > TREE_SPECIAL ||
	    frame->length < TREE_ENTRY_SIZE || frame_word(frame, 3) >= NS_PER_S)
		return false;

	const char *text = (const char *)frame->payload + TREE_ENTRY_SIZE;
	size_t length = frame->length - TREE_ENTRY_SIZE;
	size_t name_length = strnlen(text, length);
	bool has_link = frame->type == TREE_SYMLINK || frame->type == TREE_HARD_LINK;
	mode_t allowed = receiver->destination->trusted ? ALLPERMS : ACCESSPERMS | S_ISVTX;
	uint64_t seconds = frame_word(frame, 1) | (uint64_t)frame_word(frame, 2) << 32;

	if (name_length > NAME_MAX || has_link != (name_length < length))
		return false;
	entry->type = frame->type;
	entry->is_original = frame_word(frame, 0) & TREE_ORIGINAL;
	entry->attributes = (struct attributes){
		frame_word(frame, 0) & allowed,
		{ { .tv_nsec = UTIME_OMIT }, { (time_t)seconds, frame_word(frame, 3) } },
	};
	memcpy(entry->name, text, name_length);
	entry->name[name_length] = '\0';
	if (!has_link)
		return true;

	size_t link_length = length - name_length - 1;

	buf_printf(&entry->link, "%.*s", (int)link_length, text + name_length + 1);
	return !entry->link.failed && entry->link.length == link_length;
}

/* The owner comes first, as changing it clears the set-id bits. */
static int apply(const struct receiver *receiver, int fd, const struct attributes *attributes)
{
	const struct tree_destination *to = receiver->destination;

	if ((to->uid != (uid_t)-1 && fchown(fd, to->uid, to->gid) < 0) ||
	    fchmod(fd, attributes->mode) < 0)
		return -1;
	return futimens(fd, attributes->times);
}

static int check_replaceable(struct receiver *receiver, const struct tree_entry *entry)
{
	struct stat old;

	if (fstatat(entry->parent_fd, entry->name, &old, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : cannot_write(receiver);
	if (S_ISREG(old.st_mode) || S_ISLNK(old.st_mode))
		return 0;
	return error_set(receiver->err, "cannot put a file in the place of %s, which is %s",
			 trail_path(&receiver->trail),
			 S_ISDIR(old.st_mode) ? "a directory" : "a device, a FIFO or a socket");
}

static int publish(const struct draft *draft, const struct tree_entry *entry)
{
	return renameat(draft->parent_fd, draft->name, entry->parent_fd, entry->name);
}

static int receive_contents(struct receiver *receiver, int fd)
{
	const struct frame *frame = &receiver->wire->frame;
	int64_t size = 0;

	while (wire_receive(receiver->wire, receiver->err) == 0) {
		uint64_t hole = frame_word(frame, 0) | (uint64_t)frame_word(frame, 1) << 32;

		if (frame->type == TREE_END)
			return 0;
		if (frame->type == TREE_DATA) {
			if (fd_pwrite_all(fd, frame->payload, frame->length, (uint64_t)size) < 0)
				return cannot_write(receiver);
			size += frame->length;
			receiver->totals->bytes += frame->length;
		} else if (frame->type != TREE_HOLE || frame->length != sizeof(hole) ||
			   !checked_add(size, hole, &size)) {
			return bad_frame(receiver);
		} else if (ftruncate(fd, size) < 0) {
			return cannot_write(receiver);
		}
	}
	return -1;
}

static int remember_original(struct receiver *receiver, int fd)
{
	struct stat status;

	if (receiver->original_count++ == TREE_ORIGINALS_MAX)
		return bad_frame(receiver);

	struct file_id *id = fstat(fd, &status) < 0 ? NULL : malloc(sizeof(*id));

	if (!id)
		return cannot_write(receiver);
	*id = (struct file_id){ status.st_dev, status.st_ino };

	struct file_id **kept = tsearch(id, &receiver->originals, file_id_compare);

	if (!kept || *kept != id)
		free(id);
	return kept ? 0 : cannot_write(receiver);
}

/* A second name for a file that was there already could bring it into a mount's view. */
static bool is_original(const struct receiver *receiver, int parent_fd, const char *name)
{
	struct stat status;

	return fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       tfind(&(struct file_id){ status.st_dev, status.st_ino }, &receiver->originals,
		     file_id_compare);
}

/* Where it can, the file has no name until it is whole, so that not even SIGKILL leaves litter. */
static int receive_file(struct receiver *receiver, const struct tree_entry *entry)
{
	CLEANUP(draft_remove) struct draft draft = draft_for(entry);
	AUTO_CLOSE int fd = openat(entry->parent_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	char self[sizeof("/proc/self/fd/2147483647")];
	bool is_nameless = fd >= 0;

	if (!is_nameless)
		fd = openat(draft.parent_fd, draft.name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC,
			    0600);
	if (fd < 0)
		return cannot_write(receiver);
	if ((entry->is_original && remember_original(receiver, fd) < 0) ||
	    receive_contents(receiver, fd) < 0)
		return -1;
	text_format(self, sizeof(self), "/proc/self/fd/%d", fd);
	if (apply(receiver, fd, &entry->attributes) < 0 ||
	    (is_nameless &&
	     linkat(AT_FDCWD, self, draft.parent_fd, draft.name, AT_SYMLINK_FOLLOW) < 0) ||
	    close(take_fd(&fd)) < 0 || publish(&draft, entry) < 0)
		return cannot_write(receiver);
	receiver->totals->files++;
	return 0;
}

static int receive_symlink(struct receiver *receiver, const struct tree_entry *entry)
{
	CLEANUP(draft_remove) struct draft draft = draft_for(entry);
	const struct tree_destination *to = receiver->destination;

	if (symlinkat((char *)entry->link.data, draft.parent_fd, draft.name) < 0 ||
	    fchownat(draft.parent_fd, draft.name, to->uid, to->gid, AT_SYMLINK_NOFOLLOW) < 0 ||
	    utimensat(draft.parent_fd, draft.name, entry->attributes.times, AT_SYMLINK_NOFOLLOW) <
		    0 ||
	    publish(&draft, entry) < 0)
		return cannot_write(receiver);
	receiver->totals->links++;
	return 0;
}

/* Opens the directory that holds `*path`, and leaves only the last component of that. */
static int descend(int top_fd, char **path)
{
	AUTO_CLOSE int fd = fcntl(top_fd, F_DUPFD_CLOEXEC, 0);

	while (fd >= 0 && strchr(*path, '/')) {
		AUTO_CLOSE int above = take_fd(&fd);
		const char *name = strsep(path, "/");

		if (is_plain_name(name))
			fd = openat(above, name, O_PATH | INTO_DIRECTORY);
	}
	return take_fd(&fd);
}

static int receive_hard_link(struct receiver *receiver, const struct tree_entry *entry)
{
	const struct level *top = (const struct level *)receiver->trail.levels.data;
	CLEANUP(draft_remove) struct draft draft = draft_for(entry);
	char *name = (char *)entry->link.data;
	AUTO_CLOSE int fd = descend(top->fd, &name);

	if (fd < 0 || !is_original(receiver, fd, name))
		return error_set(receiver->err, "cannot link %s: its original is not in the copy",
				 trail_path(&receiver->trail));
	if (linkat(fd, name, draft.parent_fd, draft.name, 0) < 0 || publish(&draft, entry) < 0)
		return cannot_write(receiver);
	receiver->totals->links++;
	return 0;
}

static int enter_directory(struct receiver *receiver, const struct tree_entry *entry)
{
	if (receiver->trail.levels.length == TREE_DEPTH_MAX * sizeof(struct level))
		return error_set(receiver->err, "its directories nest more than %d deep",
				 TREE_DEPTH_MAX);

	bool is_new = mkdirat(entry->parent_fd, entry->name, 0700) == 0;

	if (!is_new && errno != EEXIST)
		return cannot_write(receiver);

	AUTO_CLOSE int fd = openat(entry->parent_fd, entry->name,
				   (is_new ? O_RDONLY : O_PATH) | INTO_DIRECTORY);
	struct level level = { fd, receiver->trail.path.length, is_new, entry->attributes };
	/* A copy that fails leaves it as it should be, but fit to be copied into again. */
	struct attributes meanwhile = entry->attributes;

	meanwhile.mode |= S_IRWXU;
	if (fd < 0 && errno == ENOTDIR)
		return error_set(receiver->err,
				 "cannot put a directory in the place of %s, which is not one",
				 trail_path(&receiver->trail));
	if (fd < 0 || (is_new && apply(receiver, fd, &meanwhile) < 0) ||
	    !trail_push(&receiver->trail, &level, sizeof(level)))
		return cannot_write(receiver);
	take_fd(&fd);
	receiver->totals->directories++;
	return 0;
}

static int leave_directory(struct receiver *receiver, struct level *level)
{
	AUTO_CLOSE int fd = level->fd;

	trail_move(&receiver->trail, level->path_length, NULL);
	trail_pop(&receiver->trail, sizeof(*level));
	if (level->is_new && apply(receiver, fd, &level->attributes) < 0)
		return cannot_write(receiver);
	return 0;
}

static int create(struct receiver *receiver, const struct tree_entry *entry)
{
	if (entry->type == TREE_SPECIAL) {
		receiver->totals->skipped++;
		return 0;
	}
	if (entry->type == TREE_DIRECTORY)
		return enter_directory(receiver, entry);
	if (check_replaceable(receiver, entry) < 0)
		return -1;
	if (entry->type == TREE_FILE)
		return receive_file(receiver, entry);
	if (entry->type == TREE_SYMLINK)
		return receive_symlink(receiver, entry);
	return receive_hard_link(receiver, entry);
}

static int step(struct receiver *receiver, struct level *level)
{
	CLEANUP(entry_free) struct tree_entry entry = { .parent_fd = level->fd };

	if (wire_receive(receiver->wire, receiver->err) < 0)
		return -1;
	if (receiver->wire->frame.type == TREE_END)
		return leave_directory(receiver, level);
	if (!parse_entry(receiver, &entry) || !is_plain_name(entry.name))
		return bad_frame(receiver);
	trail_move(&receiver->trail, level->path_length, entry.name);
	return create(receiver, &entry);
}

/* For a destination that is no directory: the top takes its place. Returns the parent. */
static int place_at(struct receiver *receiver, struct tree_entry *top)
{
	const struct tree_destination *to = receiver->destination;
	char path[PATH_MAX];
	struct stat status;

	if (!to->trusted || !realpath(to->path, path))
		text_copy(path, sizeof(path), to->path);

	size_t length = strlen(path);

	if (!to->trusted && lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
		return error_set(
			receiver->err,
			"%s is a symbolic link: remove it, or add a slash to copy into the "
			"directory that it leads to",
			path);
	if (length > 1 && text_equal(path + length - 2, "/."))
		path[--length] = '\0';
	if (path[length - 1] == '/' && top->type != TREE_DIRECTORY)
		return error_set(receiver->err, "there is no directory %s: create it first", path);
	if (!text_copy(top->name, sizeof(top->name), basename(path)))
		return error_set(receiver->err, "the name of %s is too long", to->path);

	const char *parent = dirname(path);
	int fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 && errno == ENOENT)
		return error_set(receiver->err, "there is no directory %s: create it first",
				 parent);
	return fd < 0 ? cannot_write(receiver) : fd;
}

/* Names the top, in which the stream has no say, and returns the directory that it goes in. */
static int place(struct receiver *receiver, struct tree_entry *top)
{
	const struct tree_destination *to = receiver->destination;
	int fd = open(to->path, O_PATH | O_DIRECTORY | O_CLOEXEC | (to->trusted ? 0 : O_NOFOLLOW));

	if (fd < 0 && *to->path && (errno == ENOENT || errno == ENOTDIR))
		return place_at(receiver, top);
	if (fd < 0)
		return cannot_write(receiver);
	text_copy(top->name, sizeof(top->name), to->name);
	if (!text_equal(to->name, "."))
		trail_move(&receiver->trail, receiver->trail.path.length, to->name);
	return fd;
}

static int receive_top(struct receiver *receiver)
{
	CLEANUP(entry_free) struct tree_entry top = { 0 };

	if (wire_receive(receiver->wire, receiver->err) < 0)
		return -1;
	if (!parse_entry(receiver, &top) || *top.name || top.type > TREE_SYMLINK)
		return bad_frame(receiver);

	AUTO_CLOSE int parent_fd = place(receiver, &top);

	top.parent_fd = parent_fd;
	return parent_fd < 0 ? -1 : create(receiver, &top);
}

int tree_receive(struct wire *wire, const struct tree_destination *destination,
		 struct copy_totals *totals, struct error *err)
{
	struct receiver receiver = { wire, destination, totals, err };
	struct level *level;

	trail_start(&receiver.trail, destination->path);

	int result = receive_top(&receiver);

	while ((level = trail_level(&receiver.trail, sizeof(*level)))) {
		if (result == 0) {
			result = step(&receiver, level);
		} else {
			close(level->fd);
			trail_pop(&receiver.trail, sizeof(*level));
		}
	}
	tdestroy(receiver.originals, free);
	trail_free(&receiver.trail);
	return result;
}
