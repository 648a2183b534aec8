#include "vmm/ram.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/checked.h"
#include "base/cleanup.h"
#include "vmm/arch.h"

/* Also the alignment: KVM maps a huge page only where the host's and guest's addresses agree. */
#define GUARD_SIZE (2 * MIB)

static void lay_out(struct guest_mem *mem, uint64_t size)
{
	mem->size = size;
	for (const struct guest_region *window = arch_layout.ram; size; window++) {
		uint64_t part = MIN(size, window->size);

		mem->regions[mem->region_count++] = (struct guest_region){ window->address, part };
		size -= part;
	}
}

static uint8_t *map_between_guards(uint64_t size)
{
	size_t span = size + 3 * GUARD_SIZE;
	uint8_t *start =
		mmap(NULL, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (start == MAP_FAILED)
		return NULL;

	size_t slack = align_up((uintptr_t)start, GUARD_SIZE) - (uintptr_t)start;
	uint8_t *ram = start + slack + GUARD_SIZE;

	munmap(start, slack);
	munmap(ram + size + GUARD_SIZE, GUARD_SIZE - slack);
	return ram;
}

/* Takes the place of whatever is there. `fd` is -1 for zeroes. */
static int map_contents(const struct guest_mem *mem, int fd, struct error *err)
{
	int flags = MAP_FIXED | MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);

	if (!mem->host ||
	    mmap(mem->host, mem->size, PROT_READ | PROT_WRITE, flags, fd, 0) == MAP_FAILED)
		return error_errno(err, "cannot map %ju MiB of guest memory",
				   (uintmax_t)(mem->size / MIB));
	/* A core dump of the monitor is no place for a tenant's data. */
	madvise(mem->host, mem->size, MADV_DONTDUMP);
	return 0;
}

size_t ram_bitmap_words(const struct ram *ram)
{
	return div_round_up(ram->mem.size / GUEST_PAGE_SIZE, 64);
}

int ram_create(struct ram *ram, uint64_t size, bool track_dirty, struct error *err)
{
	struct guest_mem *mem = &ram->mem;

	*ram = (struct ram){ .mem.host = map_between_guards(size) };
	lay_out(mem, size);
	if (map_contents(mem, -1, err) < 0)
		return -1;
	if (!track_dirty)
		return 0;
	mem->dirty = calloc(ram_bitmap_words(ram), sizeof(*mem->dirty));
	return mem->dirty ? 0 : error_errno(err, "cannot allocate the map of dirty pages");
}

int ram_map_file(struct ram *ram, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat info;

	if (fd < 0 || fstat(fd, &info) < 0)
		return error_errno(err, "cannot open memory file %s", path);
	if (flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return error_set(err, "memory file %s is being written", path);
	if (!S_ISREG(info.st_mode))
		return error_set(err, "memory file %s is not a regular file", path);
	if ((uint64_t)info.st_size < ram->mem.size)
		return error_set(err,
				 "memory file %s is truncated or of another snapshot: "
				 "it has %jd bytes, and the guest has %ju",
				 path, (intmax_t)info.st_size, (uintmax_t)ram->mem.size);
	if (map_contents(&ram->mem, fd, err) < 0)
		return error_prefix(err, "memory file %s", path);
	ram->origin = RAM_FROM_FILE;
	ram->file_fd = take_fd(&fd);
	return 0;
}

void ram_destroy(struct ram *ram)
{
	if (ram->mem.host)
		munmap(ram->mem.host - GUARD_SIZE, ram->mem.size + 2 * GUARD_SIZE);
	if (ram->origin == RAM_FROM_FILE)
		close(ram->file_fd);
	free(ram->mem.dirty);
	*ram = (struct ram){ 0 };
}
