#include "vmm/ram.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/checked.h"
#include "base/cleanup.h"
#include "vmm/arch.h"

/* Also the alignment: KVM maps a huge page only where the host's and guest's addresses agree. */
#define GUARD_SIZE HUGE_PAGE_SIZE

static void lay_out(struct guest_mem *mem, uint64_t size)
{
	const struct guest_region *window = arch_layout.ram;

	mem->size = size;
	do {
		uint64_t part = MIN(size, window->size);

		mem->regions[mem->region_count++] = (struct guest_region){ window->address, part };
		size -= part;
		window++;
	} while (size);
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

static int map_from_pool(const struct guest_mem *mem, struct error *err)
{
	int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB |
		    __builtin_ctzll(HUGE_PAGE_SIZE) << MAP_HUGE_SHIFT;

	/* With MAP_NORESERVE, a pool that is too small would show only later, as a SIGBUS. */
	if (!mem->host ||
	    mmap(mem->host, mem->size, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
		return error_errno(
			err, "huge_pages: cannot reserve %ju pages of 2M (see vm.nr_hugepages)",
			(uintmax_t)(mem->size / HUGE_PAGE_SIZE));
	return 0;
}

static int map_plainly(const struct guest_mem *mem, int fd, struct error *err)
{
	int flags = MAP_FIXED | MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);

	if (!mem->host ||
	    mmap(mem->host, mem->size, PROT_READ | PROT_WRITE, flags, fd, 0) == MAP_FAILED)
		return error_errno(err, "cannot map %ju MiB of guest memory",
				   (uintmax_t)(mem->size / MIB));
	return 0;
}

/* Takes the place of whatever is there. `fd` is -1 for zeroes. */
static int map_contents(const struct ram *ram, int fd, struct error *err)
{
	const struct guest_mem *mem = &ram->mem;

	if (ram->huge_pages == HUGE_PAGES_2M ? map_from_pool(mem, err) : map_plainly(mem, fd, err))
		return -1;
	if (ram->huge_pages == HUGE_PAGES_TRANSPARENT &&
	    madvise(mem->host, mem->size, MADV_HUGEPAGE) < 0)
		return error_errno(err, "huge_pages: this host has no Transparent huge pages");
	/* A core dump of the monitor is no place for a tenant's data. */
	madvise(mem->host, mem->size, MADV_DONTDUMP);
	return 0;
}

size_t ram_bitmap_words(const struct ram *ram)
{
	return div_round_up(ram->mem.size / GUEST_PAGE_SIZE, 64);
}

static int create_bitmap(const struct ram *ram, _Atomic uint64_t **bitmap, struct error *err)
{
	*bitmap = calloc(ram_bitmap_words(ram), sizeof(**bitmap));
	return *bitmap ? 0 : error_errno(err, "cannot allocate a map of the guest's pages");
}

int ram_create(struct ram *ram, const struct ram_options *options, struct error *err)
{
	struct guest_mem *mem = &ram->mem;
	bool is_pooled = options->huge_pages == HUGE_PAGES_2M;

	*ram = (struct ram){
		.mem.host = map_between_guards(options->size),
		.mem.page_size = is_pooled ? HUGE_PAGE_SIZE : (uint64_t)getpagesize(),
		.huge_pages = options->huge_pages,
	};
	lay_out(mem, options->size);
	if (map_contents(ram, -1, err) < 0 ||
	    (options->track_dirty && create_bitmap(ram, &mem->dirty, err) < 0))
		return -1;
	return options->track_dropped ? create_bitmap(ram, &mem->dropped, err) : 0;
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
	if (map_contents(ram, fd, err) < 0)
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
	free(ram->mem.dropped);
	*ram = (struct ram){ 0 };
}

void ram_mark_dirty(struct ram *ram, const uint64_t *bitmap)
{
	for (size_t i = 0; i < ram_bitmap_words(ram); i++)
		if (bitmap[i])
			ram->mem.dirty[i] |= bitmap[i];
}

static bool may_be_swapped(const struct ram *ram)
{
	struct sysinfo info;

	return ram->huge_pages != HUGE_PAGES_2M && (sysinfo(&info) < 0 || info.totalswap);
}

/* mincore() cannot tell a page that was never touched from one that has been swapped out. */
void ram_find_resident(const struct ram *ram, uint64_t first_page, size_t count, uint8_t *resident)
{
	uint8_t *host = ram->mem.host + first_page * GUEST_PAGE_SIZE;
	size_t per_host_page = (size_t)getpagesize() / GUEST_PAGE_SIZE;

	if (may_be_swapped(ram) || mincore(host, count * GUEST_PAGE_SIZE, resident) < 0 ||
	    may_be_swapped(ram)) {
		memset(resident, true, count);
		return;
	}
	for (size_t page = count; page--;)
		resident[page] = resident[page / per_host_page] & 1;
}

bool ram_is_zero(const uint8_t *bytes, size_t length)
{
	return !bytes[0] && !memcmp(bytes, bytes + 1, length - 1);
}

/* `page_size_kib` is in bytes too. */
void ram_describe(const struct ram *ram, struct buf *json)
{
	const struct guest_mem *mem = &ram->mem;
	uintmax_t offset = 0, page_size = mem->page_size;

	for (unsigned int i = 0; i < mem->region_count; offset += mem->regions[i++].size)
		buf_printf(json,
			   "%c{\"base_host_virt_addr\":%ju,\"size\":%ju,\"offset\":%ju,"
			   "\"page_size\":%ju,\"page_size_kib\":%ju}",
			   i ? ',' : '[', (uintmax_t)(uintptr_t)(mem->host + offset),
			   (uintmax_t)mem->regions[i].size, offset, page_size, page_size);
	buf_printf(json, "]");
}
