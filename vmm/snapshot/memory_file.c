/*
 * RAM is taken a window at a time: first the pages to write are marked, then each run of them is
 * written with one call. Marking a page too many costs time; marking one too few loses data.
 */
#include "vmm/snapshot/memory_file.h"

#include <string.h>
#include <sys/stat.h>

#include "base/checked.h"
#include "base/fd.h"

#define WINDOW_PAGES 4096
#define WINDOW_SIZE (WINDOW_PAGES * GUEST_PAGE_SIZE)
#define COPY_CHUNK_SIZE (64 * KIB)

enum mark {
	MARK_SKIP = false,
	MARK_COPY = true,
	MARK_ZEROES,
};

struct window {
	const uint8_t *host;
	uint64_t offset;
	size_t pages;
	uint8_t marked[WINDOW_PAGES];
};

static bool window_open(struct window *window, const struct ram *ram, uint64_t offset)
{
	if (offset >= ram->mem.size)
		return false;
	window->host = ram->mem.host + offset;
	window->offset = offset;
	window->pages = MIN(ram->mem.size - offset, WINDOW_SIZE) / GUEST_PAGE_SIZE;
	return true;
}

static void mark_resident(struct window *window, const struct ram *ram)
{
	ram_find_resident(ram, window->offset / GUEST_PAGE_SIZE, window->pages, window->marked);
}

static bool was_dropped(const struct window *window, const struct ram *ram, size_t page)
{
	return guest_page_is_marked(ram->mem.dropped, window->offset / GUEST_PAGE_SIZE + page);
}

/*
 * A page that was dropped and not touched since holds zeroes, unless a file's bytes show through.
 * Reading it would bring it back from a page server, and so undo the balloon's work.
 */
static void mark_dropped_zeroes(struct window *window, const struct ram *ram, enum mark mark)
{
	uint8_t resident[WINDOW_PAGES];

	if (!ram->mem.dropped || ram->origin == RAM_FROM_FILE)
		return;
	ram_find_resident(ram, window->offset / GUEST_PAGE_SIZE, window->pages, resident);
	for (size_t page = 0; page < window->pages; page++)
		if (window->marked[page] && !resident[page] && was_dropped(window, ram, page))
			window->marked[page] = mark;
}

static void mark_maybe_changed(struct window *window, const struct ram *ram)
{
	mark_resident(window, ram);
	for (size_t page = 0; ram->mem.dropped && page < window->pages; page++)
		window->marked[page] |= was_dropped(window, ram, page);
}

/* Finds the first data in [*start, end), and returns where it ends. With none, *start is `end`. */
static uint64_t find_data(int fd, uint64_t *start, uint64_t end)
{
	off_t data = lseek(fd, (off_t)*start, SEEK_DATA);

	if (data < 0) {
		/* A file system that cannot say has data everywhere. */
		*start = errno == ENXIO ? end : *start;
		return end;
	}
	*start = MIN((uint64_t)data, end);

	off_t hole = lseek(fd, data, SEEK_HOLE);

	return hole <= data ? end : MIN((uint64_t)hole, end);
}

static void mark_file_data(struct window *window, int fd)
{
	uint64_t end = window->offset + window->pages * GUEST_PAGE_SIZE;

	for (uint64_t start = window->offset; start < end;) {
		uint64_t hole = align_up(find_data(fd, &start, end), GUEST_PAGE_SIZE);
		size_t first = (start - window->offset) / GUEST_PAGE_SIZE;

		memset(window->marked + first, true,
		       (hole - window->offset) / GUEST_PAGE_SIZE - first);
		start = hole;
	}
}

static void mark_nonzero(struct window *window, const struct ram *ram)
{
	if (ram->origin == RAM_FROM_SERVER)
		memset(window->marked, true, window->pages);
	else
		mark_resident(window, ram);
	if (ram->origin == RAM_FROM_FILE)
		mark_file_data(window, ram->file_fd);
	mark_dropped_zeroes(window, ram, MARK_SKIP);

	for (size_t page = 0; page < window->pages; page++)
		if (window->marked[page] &&
		    ram_is_zero(window->host + page * GUEST_PAGE_SIZE, GUEST_PAGE_SIZE))
			window->marked[page] = MARK_SKIP;
}

/* False, with nothing done, if none of its pages is dirty. */
static bool mark_dirty(struct window *window, const uint64_t *dirty)
{
	const uint64_t *words = dirty + window->offset / GUEST_PAGE_SIZE / 64;
	uint64_t any = 0;

	for (size_t i = 0; i < div_round_up(window->pages, 64); i++)
		any |= words[i];
	for (size_t page = 0; any && page < window->pages; page++)
		window->marked[page] = words[page / 64] >> page % 64 & 1;
	return any;
}

/* A diff is merged by its holes, so the rest of a file system's block must not read as data. */
static void mark_whole_blocks(struct window *window, size_t block_pages)
{
	for (size_t first = 0; block_pages > 1 && first < window->pages; first += block_pages) {
		size_t count = MIN(block_pages, window->pages - first);

		if (memchr(window->marked + first, true, count))
			memset(window->marked + first, true, count);
	}
}

static int write_zeroes(int fd, size_t length, uint64_t offset)
{
	static uint8_t zeroes[COPY_CHUNK_SIZE];

	for (size_t done = 0; done < length; done += sizeof(zeroes))
		if (fd_pwrite_all(fd, zeroes, MIN(length - done, sizeof(zeroes)), offset + done) <
		    0)
			return -1;
	return 0;
}

static int write_marked(int fd, const struct window *window)
{
	for (size_t first = 0, end = 0; first < window->pages; first = end) {
		enum mark mark = window->marked[first];

		while (end < window->pages && window->marked[end] == mark)
			end++;

		size_t start = first * GUEST_PAGE_SIZE, length = (end - first) * GUEST_PAGE_SIZE;
		uint64_t offset = window->offset + start;

		if ((mark == MARK_COPY &&
		     fd_pwrite_all(fd, window->host + start, length, offset) < 0) ||
		    (mark == MARK_ZEROES && write_zeroes(fd, length, offset) < 0))
			return -1;
	}
	return 0;
}

int memory_file_write_full(int fd, const struct ram *ram)
{
	struct window window;

	for (uint64_t offset = 0; window_open(&window, ram, offset); offset += WINDOW_SIZE) {
		mark_nonzero(&window, ram);
		if (write_marked(fd, &window) < 0)
			return -1;
	}
	return 0;
}

int memory_file_write_diff(int fd, const struct ram *ram, const uint64_t *dirty,
			   uint64_t skipped_offset)
{
	struct window window;
	struct stat info;

	if (fstat(fd, &info) < 0)
		return -1;
	for (uint64_t offset = 0; window_open(&window, ram, offset); offset += WINDOW_SIZE) {
		if (!dirty)
			mark_maybe_changed(&window, ram);
		else if (!mark_dirty(&window, dirty))
			continue;
		mark_whole_blocks(&window, (size_t)info.st_blksize / GUEST_PAGE_SIZE);
		mark_dropped_zeroes(&window, ram, MARK_ZEROES);
		if (skipped_offset - offset < WINDOW_SIZE)
			window.marked[(skipped_offset - offset) / GUEST_PAGE_SIZE] = false;
		if (write_marked(fd, &window) < 0)
			return -1;
	}
	return 0;
}

static int copy_range(int fd, int source_fd, uint64_t start, uint64_t end)
{
	uint8_t chunk[COPY_CHUNK_SIZE];

	for (; start < end; start += sizeof(chunk)) {
		ssize_t length =
			fd_pread_all(source_fd, chunk, MIN(end - start, sizeof(chunk)), start);

		if (length < 0 || fd_pwrite_all(fd, chunk, (size_t)length, start) < 0)
			return -1;
	}
	return 0;
}

int memory_file_copy(int fd, int source_fd)
{
	struct stat info;

	if (fstat(source_fd, &info) < 0)
		return -1;
	for (uint64_t start = 0; start < (uint64_t)info.st_size;) {
		uint64_t hole = find_data(source_fd, &start, (uint64_t)info.st_size);

		if (copy_range(fd, source_fd, start, hole) < 0)
			return -1;
		start = hole;
	}
	return 0;
}
