#include "vmm/page_map.h"

#include "base/checked.h"
#include "vmm/machine.h"

#define BATCH_PAGES 4096

static int create(struct page_map *map, const struct guest_mem *mem, struct error *err)
{
	map->word_count = div_round_up(mem->size / mem->page_size, 64);
	map->words = calloc(map->word_count, sizeof(*map->words));
	return map->words ? 0 : error_errno(err, "cannot allocate a map of pages");
}

static void add(struct page_map *map, const struct guest_mem *mem, uint64_t guest_page)
{
	uint64_t page = guest_page * GUEST_PAGE_SIZE / mem->page_size;

	map->words[page / 64] |= BIT(page % 64);
}

static void add_all(struct page_map *map, const struct guest_mem *mem,
		    const _Atomic uint64_t *bitmap)
{
	for (uint64_t page = 0; page < mem->size / GUEST_PAGE_SIZE; page++)
		if (guest_page_is_marked(bitmap, page))
			add(map, mem, page);
}

int page_map_resident(struct page_map *map, struct vm *vm, struct error *err)
{
	const struct guest_mem *mem = &vm->ram.mem;
	uint64_t pages = mem->size / GUEST_PAGE_SIZE;
	uint8_t resident[BATCH_PAGES];

	if (create(map, mem, err) < 0)
		return -1;
	for (uint64_t first = 0; first < pages; first += BATCH_PAGES) {
		size_t count = MIN(pages - first, BATCH_PAGES);

		ram_find_resident(&vm->ram, first, count, resident);
		for (size_t i = 0; i < count; i++)
			if (resident[i])
				add(map, mem, first + i);
	}
	return 0;
}

void page_map_keep_empty(struct page_map *map, struct vm *vm)
{
	const struct guest_mem *mem = &vm->ram.mem;

	for (uint64_t page = 0; page < mem->size / mem->page_size; page++)
		if (map->words[page / 64] & BIT(page % 64) &&
		    !ram_is_zero(mem->host + page * mem->page_size, mem->page_size))
			map->words[page / 64] &= ~BIT(page % 64);
}

/* Reading KVM's log empties it, so its pages join those that the devices have written. */
static int collect_guest_writes(struct vm *vm, struct error *err)
{
	size_t words = ram_bitmap_words(&vm->ram);
	AUTO_FREE uint64_t *log = calloc(words, sizeof(*log));

	if (!log)
		return error_errno(err, "cannot allocate a map of dirty pages");

	int result = kvm_take_dirty_pages(&vm->kvm, &vm->ram.mem, log, err);

	ram_mark_dirty(&vm->ram, log);
	return result;
}

int page_map_dirty(struct page_map *map, struct vm *vm, struct error *err)
{
	const struct guest_mem *mem = &vm->ram.mem;

	if (!vm->paused)
		return error_set(err, "the microVM is running: pause it first");
	if (vm->is_saving)
		return error_set(err, "a live snapshot is still being written");
	if (!mem->dirty) {
		if (page_map_resident(map, vm, err) < 0)
			return -1;
		add_all(map, mem, mem->dropped);
		return 0;
	}
	if (collect_guest_writes(vm, err) < 0 || create(map, mem, err) < 0)
		return -1;
	add_all(map, mem, mem->dirty);
	return 0;
}
