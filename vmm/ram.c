#include "vmm/ram.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/checked.h"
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

int ram_create(struct guest_mem *mem, uint64_t size, bool track_dirty, struct error *err)
{
	*mem = (struct guest_mem){ .host = map_between_guards(size) };
	lay_out(mem, size);
	if (!mem->host || mprotect(mem->host, size, PROT_READ | PROT_WRITE) < 0)
		return error_errno(err, "cannot map %ju MiB of guest memory",
				   (uintmax_t)(size / MIB));

	/* A core dump of the monitor is no place for a tenant's data. */
	madvise(mem->host, size, MADV_DONTDUMP);
	if (!track_dirty)
		return 0;
	mem->dirty = calloc(div_round_up(size / GUEST_PAGE_SIZE, 64), sizeof(*mem->dirty));
	return mem->dirty ? 0 : error_errno(err, "cannot allocate the map of dirty pages");
}

void ram_destroy(struct guest_mem *mem)
{
	if (mem->host)
		munmap(mem->host - GUARD_SIZE, mem->size + 2 * GUARD_SIZE);
	free(mem->dirty);
	*mem = (struct guest_mem){ 0 };
}
