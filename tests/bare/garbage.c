#include "tests/bare/garbage.h"

#include <linux/virtio_ids.h>

uint64_t roll(struct dice *dice)
{
	uint64_t value = dice->state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 31) * 0xd6e8feb86659fd93;
	value = (value ^ value >> 29) * 0xd6e8feb86659fd93;
	return value ^ value >> 32;
}

uint64_t below(struct dice *dice, uint64_t limit)
{
	return roll(dice) % limit;
}

bool one_in(struct dice *dice, uint64_t odds)
{
	return below(dice, odds) == 0;
}

uint64_t wild_number(struct dice *dice)
{
	return ONE_OF(dice, below(dice, 4), below(dice, 300), -below(dice, 20),
		      BIT(below(dice, 64)) + below(dice, 3) - 1,
		      BIT(below(dice, 33)) + below(dice, 3) - 1, roll(dice));
}

uint64_t arena(void)
{
	unsigned int last = boot_info.ram_count - 1;

	return boot_info.ram[last].address + boot_info.ram[last].size - ARENA_SIZE;
}

/* Its low half alone is no address below the arena either, as a register takes one half. */
uint64_t wild_address(struct dice *dice)
{
	uint64_t end = arena() + ARENA_SIZE;

	return ONE_OF(dice, end - below(dice, 64), end - below(dice, 8 * KIB),
		      end + below(dice, 64), (uintptr_t)arch_virtio_window(0) + below(dice, 256),
		      -1 - below(dice, 8 * KIB), BIT(32 + below(dice, 32)) + end - MIB,
		      roll(dice) | BIT(63) | BIT(31));
}

uint64_t buffer_address(struct dice *dice, uint32_t device_id, uint64_t room)
{
	if (device_id == VIRTIO_ID_BALLOON)
		return arena() + ARENA_PAGE_LISTS + below(dice, 32 * KIB) * sizeof(uint32_t);
	return arena() + ARENA_DATA + below(dice, ARENA_SIZE - ARENA_DATA - room + 1);
}

static uint64_t wild_target(struct dice *dice, uint32_t device_id, volatile struct vring_desc *pool,
			    unsigned int index)
{
	uint64_t beyond_ram = wild_address(dice) | BIT(40);

	if (points_at_table(index))
		return ONE_OF(dice, beyond_ram,
			      (uintptr_t)&pool[below(dice, POOL_SIZE - TABLE_SIZE_MAX)]);
	return ONE_OF(dice, device_id == VIRTIO_ID_BALLOON ? beyond_ram : wild_address(dice),
		      buffer_address(dice, device_id, 0));
}

static uint32_t wild_length(struct dice *dice, uint32_t device_id, unsigned int index)
{
	uint64_t length = wild_number(dice);

	if (points_at_table(index))
		return (uint32_t)ONE_OF(dice, below(dice, TABLE_SIZE_MAX + 1) * 16,
					below(dice, TABLE_SIZE_MAX * 16), length | GIB);
	/* Parts of two page numbers would make a third. */
	return (uint32_t)(device_id == VIRTIO_ID_BALLOON ? length & ~UINT64_C(3) : length);
}

void garble_descriptor(struct dice *dice, uint32_t device_id, volatile struct vring_desc *pool,
		       unsigned int index)
{
	uint16_t flags = (uint16_t)wild_number(dice) & ~VRING_DESC_F_INDIRECT;

	switch (below(dice, 4)) {
	case 0:
		pool[index].addr = wild_target(dice, device_id, pool, index);
		break;
	case 1:
		pool[index].len = wild_length(dice, device_id, index);
		break;
	case 2:
		pool[index].flags = flags | (points_at_table(index) ? VRING_DESC_F_INDIRECT : 0);
		break;
	default:
		pool[index].next = (uint16_t)ONE_OF(dice, index, wild_number(dice));
	}
}
