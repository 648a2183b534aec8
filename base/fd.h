/* System calls on descriptors, made whole. Like system calls, these fail with -1 and errno. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

/* The reads return less than `length` only at the end of the file. */
MUST_CHECK ssize_t fd_read_all(int fd, void *data, size_t length);
MUST_CHECK ssize_t fd_pread_all(int fd, void *data, size_t length, uint64_t offset);
MUST_CHECK int fd_write_all(int fd, const void *data, size_t length);
MUST_CHECK int fd_pwrite_all(int fd, const void *data, size_t length, uint64_t offset);
/* From its position to its end. */
MUST_CHECK int fd_copy(int from_fd, int to_fd);

MUST_CHECK int fd_set_nonblocking(int fd);
/* Opens /dev/null as each of 0 to 2 that is closed, so that no other file lands there. */
MUST_CHECK int fd_reserve_standard(void);

/* Appends a file's contents, with an uncounted NUL after them. More than `limit` is EFBIG. */
MUST_CHECK int file_read(int dir_fd, const char *path, size_t limit, struct buf *contents);
/* Makes a synced copy with the same mode and holes. `to` must not exist. */
MUST_CHECK int file_copy(int from_dir_fd, const char *from, int to_dir_fd, const char *to);
/* Deletes a file whose making has failed. Returns -1, and leaves errno as it was. */
int file_discard(int dir_fd, const char *path);
/* Writes to a file that exists already, as those in /proc and /sys do. */
MUST_CHECK int file_write_text(int dir_fd, const char *path, const char *text);

/*
 * Opens or creates a file for a stream of output, without truncating it. Writes never block, and a
 * FIFO needs no reader.
 */
MUST_CHECK int file_open_sink(const char *path);

/* A non-blocking eventfd; signalling it; and whether it was signalled, which clears it. */
MUST_CHECK int event_open(void);
void event_signal(int fd);
bool event_take(int fd);
