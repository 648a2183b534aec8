#include "base/fd.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define READ_CHUNK 4096

enum direction {
	READ,
	WRITE
};

/*
 * A negative offset means the descriptor's own position. Whatever writes layers needs pwritev(), so
 * using it here keeps pwrite() out of those filters.
 */
static ssize_t transfer_once(enum direction direction, int fd, void *data, size_t length,
			     off_t offset)
{
	if (direction == READ)
		return offset < 0 ? read(fd, data, length) : pread(fd, data, length, offset);
	return offset < 0 ? write(fd, data, length) :
			    pwritev(fd, &(struct iovec){ data, length }, 1, offset);
}

static ssize_t transfer(enum direction direction, int fd, void *data, size_t length, off_t offset)
{
	size_t done = 0;

	while (done < length) {
		ssize_t count = transfer_once(direction, fd, (char *)data + done, length - done,
					      offset < 0 ? offset : offset + (off_t)done);

		if (count == 0 && direction == READ)
			break;
		if (count < 0 && errno != EINTR)
			return -1;
		if (count > 0)
			done += (size_t)count;
	}
	return (ssize_t)done;
}

static ssize_t transfer_at(enum direction direction, int fd, void *data, size_t length,
			   uint64_t offset)
{
	if (offset > INT64_MAX) {
		errno = EINVAL;
		return -1;
	}
	return transfer(direction, fd, data, length, (off_t)offset);
}

ssize_t fd_read_all(int fd, void *data, size_t length)
{
	return transfer(READ, fd, data, length, -1);
}

ssize_t fd_pread_all(int fd, void *data, size_t length, uint64_t offset)
{
	return transfer_at(READ, fd, data, length, offset);
}

int fd_write_all(int fd, const void *data, size_t length)
{
	return transfer(WRITE, fd, (void *)data, length, -1) < 0 ? -1 : 0;
}

int fd_pwrite_all(int fd, const void *data, size_t length, uint64_t offset)
{
	return transfer_at(WRITE, fd, (void *)data, length, offset) < 0 ? -1 : 0;
}

int fd_copy(int from_fd, int to_fd)
{
	ssize_t count;

	do
		count = sendfile(to_fd, from_fd, NULL, GIB);
	while (count > 0);
	return (int)count;
}

int fd_set_nonblocking(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags < 0 ? -1 : fcntl(fd, F_SETFL, flags | O_NONBLOCK);
}

int file_read(int dir_fd, const char *path, size_t limit, struct buf *contents)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	size_t total = 0;
	ssize_t count;

	if (fd < 0)
		return -1;
	do {
		char *room = buf_reserve(contents, READ_CHUNK + 1);

		count = room ? fd_read_all(fd, room, READ_CHUNK) : -1;
		if (count < 0)
			return -1;
		room[count] = '\0';
		contents->length += (size_t)count;
		total += (size_t)count;
		if (total > limit) {
			errno = EFBIG;
			return -1;
		}
	} while (count == READ_CHUNK);
	return 0;
}

static int copy_data(int from_fd, int to_fd)
{
	off_t at = 0;

	while ((at = lseek(from_fd, at, SEEK_DATA)) >= 0) {
		off_t end = lseek(from_fd, at, SEEK_HOLE);

		if (end < 0 || lseek(to_fd, at, SEEK_SET) < 0 ||
		    sendfile(to_fd, from_fd, &at, (size_t)(end - at)) < 0)
			return -1;
	}
	return errno == ENXIO ? 0 : -1;
}

int file_copy(int from_dir_fd, const char *from, int to_dir_fd, const char *to)
{
	AUTO_CLOSE int from_fd = openat(from_dir_fd, from, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (from_fd < 0 || fstat(from_fd, &status) < 0)
		return -1;

	AUTO_CLOSE int to_fd = openat(to_dir_fd, to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);

	if (to_fd < 0 || fchmod(to_fd, status.st_mode & ACCESSPERMS) < 0 ||
	    ftruncate(to_fd, status.st_size) < 0 || copy_data(from_fd, to_fd) < 0)
		return -1;
	return fsync(to_fd);
}

int file_discard(int dir_fd, const char *path)
{
	int code = errno;

	unlinkat(dir_fd, path, 0);
	errno = code;
	return -1;
}

int file_write_text(int dir_fd, const char *path, const char *text)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);

	return fd < 0 ? -1 : fd_write_all(fd, text, strlen(text));
}

int file_open_sink(const char *path)
{
	return open(path, O_RDWR | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
}

int event_open(void)
{
	return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void event_signal(int fd)
{
	/* Fails only when the counter is full, and then the event is signalled already. */
	eventfd_write(fd, 1);
}

bool event_take(int fd)
{
	eventfd_t count;

	return eventfd_read(fd, &count) == 0;
}

int fd_reserve_standard(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return -1;
	return 0;
}
