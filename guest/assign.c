#include "guest/assign.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <linux/random.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "guest/system.h"

#define SEED_OFFSET (3 * FRAME_WORD)
#define NAME_OFFSET (SEED_OFFSET + AGENT_SEED_SIZE)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

#define FILE_SIZE_MAX (16 * MIB)
#define SECTOR_SIZE 512
#define OWN_LINE_END "\t# set by hutch"

static int random_fd = -1;

void assign_prepare(void)
{
	random_fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
}

static int reseed(const uint8_t *seed, struct error *err)
{
	struct {
		int bits;
		int size;
		uint8_t bytes[AGENT_SEED_SIZE];
	} entropy = { AGENT_SEED_SIZE * CHAR_BIT, AGENT_SEED_SIZE };

	memcpy(entropy.bytes, seed, sizeof(entropy.bytes));
	if (ioctl(random_fd, RNDADDENTROPY, &entropy) < 0 || ioctl(random_fd, RNDRESEEDCRNG) < 0)
		return error_errno(err, "cannot reseed the random number generator");
	return 0;
}

static int set_clock(const struct frame *frame, struct error *err)
{
	uint64_t seconds = frame_word(frame, 0) | (uint64_t)frame_word(frame, 1) << 32;
	const struct timespec time = { (time_t)seconds, frame_word(frame, 2) };
	uint64_t time_ns = seconds * NS_PER_S + frame_word(frame, 2);

	/* The frame took time to come, so a clock that is just ahead of it is the better one. */
	if (clock_ns(CLOCK_REALTIME) - time_ns < NS_PER_S)
		return 0;
	return clock_settime(CLOCK_REALTIME, &time) < 0 ? error_errno(err, "cannot set the clock") :
							  0;
}

/* Anything but a regular file reads as empty: opening a FIFO would hold the agent up for ever. */
static int read_old(const char *path, struct buf *contents, struct stat *status)
{
	if (stat(path, status) == 0 && S_ISREG(status->st_mode))
		return file_read(AT_FDCWD, path, FILE_SIZE_MAX, contents);
	*status = (struct stat){ .st_mode = 0644 };
	return 0;
}

/* By a rename, so that a full disk leaves the old contents. Nothing waits for the disk. */
static int replace(const char *path, const struct buf *contents, const struct stat *old)
{
	char draft[] = "/etc/.hutch-XXXXXX";
	AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);

	if (fd < 0)
		return -1;
	if (fd_write_all(fd, contents->data, contents->length) == 0 &&
	    fchown(fd, old->st_uid, old->st_gid) == 0 && fchmod(fd, old->st_mode & ALLPERMS) == 0 &&
	    rename(draft, path) == 0)
		return 0;
	unlink(draft);
	return -1;
}

/*
 * A new file costs a clone many page faults, and a write to its disk. The same length within
 * one sector takes no room and cannot be torn, so that can go where it is.
 */
static bool overwrite(const char *path, const struct buf *contents, const struct stat *old)
{
	if (contents->length != (size_t)old->st_size || old->st_size > SECTOR_SIZE ||
	    old->st_nlink != 1)
		return false;

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return fd >= 0 && fd_write_all(fd, contents->data, contents->length) == 0;
}

static int store(const char *path, const struct buf *contents, const struct stat *old)
{
	return overwrite(path, contents, old) ? 0 : replace(path, contents, old);
}

static bool names_localhost(char *line)
{
	char *rest;

	*strchrnul(line, '#') = '\0';
	for (char *word = strtok_r(line, " \t\r", &rest); word;
	     word = strtok_r(NULL, " \t\r", &rest))
		if (text_equal(word, "localhost"))
			return true;
	return false;
}

static void compose_hosts(struct buf *contents, const char *old, const char *name)
{
	AUTO_BUF struct buf copy = { 0 };
	bool has_localhost = false;

	buf_printf(&copy, "%s", old);
	contents->failed = copy.failed;
	for (char *rest = (char *)copy.data; rest && *rest;) {
		char *line = strsep(&rest, "\n");
		const char *mark = strstr(line, OWN_LINE_END);

		if (mark && text_equal(mark, OWN_LINE_END))
			continue;
		buf_printf(contents, "%s\n", line);
		has_localhost |= names_localhost(line);
	}
	if (!has_localhost)
		buf_printf(contents, "127.0.0.1\tlocalhost\n::1\tlocalhost\n");
	buf_printf(contents, "127.0.1.1\t%s" OWN_LINE_END "\n", name);
}

static void compose_hostname(struct buf *contents, const char *old, const char *name)
{
	buf_printf(contents, "%s\n", name);
}

static const struct name_file {
	const char *path;
	void (*compose)(struct buf *contents, const char *old, const char *name);
} name_files[] = {
	{ "/etc/hostname", compose_hostname },
	{ "/etc/hosts", compose_hosts },
};

bool assign_writes(const char *path)
{
	ARRAY_FOR_EACH(file, name_files)
		if (text_equal(file->path, path))
			return true;
	return false;
}

void assign_compose(const char *path, const char *old, struct buf *contents)
{
	char name[HOST_NAME_MAX + 1] = "";

	gethostname(name, sizeof(name));
	ARRAY_FOR_EACH(file, name_files)
		if (text_equal(file->path, path))
			file->compose(contents, old, name);
}

static int update(const struct name_file *file, const char *name, struct error *err)
{
	AUTO_BUF struct buf old = { 0 };
	AUTO_BUF struct buf new = { 0 };
	struct stat status;

	if (read_old(file->path, &old, &status) < 0)
		return error_errno(err, "cannot read %s", file->path);

	const char *old_text = old.data ? (const char *)old.data : "";

	file->compose(&new, old_text, name);
	if (new.failed ||
	    (!text_equal(old_text, (char *)new.data) && store(file->path, &new, &status) < 0))
		return error_errno(err, "cannot write %s", file->path);
	return 0;
}

int assign_serve(struct request *request, struct error *err)
{
	const struct frame *frame = request->frame;
	char name[HOST_NAME_MAX + 1] = "";

	if (frame->length <= NAME_OFFSET || frame->length > NAME_OFFSET + HOST_NAME_MAX)
		return error_set(err, "it needs a time, a seed and a name of 1 to %d bytes",
				 HOST_NAME_MAX);

	size_t length = frame->length - NAME_OFFSET;

	memcpy(name, frame->payload + NAME_OFFSET, length);
	if (strspn(name, NAME_CHARACTERS) != length)
		return error_set(err, "a host name has only letters, digits, '-', '.' and '_'");
	if (set_clock(frame, err) < 0 || reseed(frame->payload + SEED_OFFSET, err) < 0)
		return -1;
	if (sethostname(name, length) < 0)
		return error_errno(err, "cannot set the host name");
	/* A sandbox whose disk is full must still start. */
	ARRAY_FOR_EACH(file, name_files)
		if (update(file, name, err) < 0)
			system_warn(err);
	return 0;
}
