/*
 * A driver that means harm. Garbage alone would stop at a device's first check, so each episode
 * brings one device up and makes plausible requests of it, and its mood says what is spoilt
 * meanwhile: descriptors, indices or registers. In the later half of each spell the second vCPU
 * spoils all three as well.
 */
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

#include "tests/bare/garbage.h"
#include "tests/bare/virtio.h"

#define VICTIMS_MAX 8
#define WINDOW_SIZE 0x1000
#define EPISODES_PER_SPELL 8
#define STEPS_MAX 64
#define POLLS_MAX 8
#define USED_RING_SIZE (4 * KIB)

#define REGISTER(name) victim->registers[VIRTIO_MMIO_##name / sizeof(uint32_t)]

struct ring {
	_Alignas(16) volatile struct vring_desc pool[POOL_SIZE];
	volatile struct {
		uint16_t flags, index, ring[RING_SIZE_MAX + 1];
	} available;
	volatile struct vring_used *used;
	uint16_t size;
	uint16_t next_desc;
};

struct victim {
	volatile uint32_t *registers;
	uint32_t id;
	unsigned int queue_count;
	bool takes_tables;
	struct ring rings[QUEUES_MAX];
};

/* Each is the odds against it at each step, or 0 for never. */
struct mood {
	uint64_t bad_descriptor;
	uint64_t bad_index;
	uint64_t bad_register;
};

static const struct mood moods[] = {
	{ 0 }, { 0 }, { .bad_descriptor = 8 }, { .bad_index = 16 }, { .bad_register = 2 },
};

static struct victim victims[VICTIMS_MAX];

/* What the first vCPU is doing, for the second to spoil. Any mixture of two is safe to act on. */
static volatile struct {
	struct victim *victim; /* NULL if it is to keep off */
	unsigned int queue;
	unsigned int descriptor;
	uint64_t header;
	bool pokes;
	uint64_t rewrites;
} focus;

static bool happens(struct dice *dice, uint64_t odds)
{
	return odds && one_in(dice, odds);
}

static uint64_t register_value(struct dice *dice, struct victim *victim, uint64_t offset)
{
	uint64_t pool = (uintptr_t)victim->rings[below(dice, QUEUES_MAX)].pool;

	switch (offset) {
	case VIRTIO_MMIO_QUEUE_DESC_LOW:
		return ONE_OF(dice, pool + below(dice, RING_SIZE_MAX * 16), roll(dice) | BIT(31));
	case VIRTIO_MMIO_QUEUE_USED_LOW:
		return wild_address(dice);
	case VIRTIO_MMIO_STATUS:
		return ONE_OF(dice, 0, 1, 3, 11, 15, below(dice, 256), wild_number(dice));
	default:
		return wild_number(dice);
	}
}

/* Reads or writes anywhere in the window, with any width and alignment. */
static void poke(struct dice *dice, struct victim *victim)
{
	uint64_t offset = ONE_OF(dice, below(dice, 48) * 4, below(dice, 48) * 4, VIRTIO_MMIO_STATUS,
				 VIRTIO_MMIO_CONFIG + below(dice, 24) * 4, below(dice, 0x180),
				 below(dice, WINDOW_SIZE - 7));
	uint64_t value = register_value(dice, victim, offset);
	volatile void *at = (volatile char *)victim->registers + offset;
	bool writes = !one_in(dice, 4);

#define ACCESS(type) (writes ? *(volatile type *)at = (type)value : *(volatile type *)at)
	switch (below(dice, 8)) {
	case 0:
		ACCESS(uint8_t);
		break;
	case 1:
		ACCESS(uint16_t);
		break;
	case 2:
		ACCESS(uint64_t);
		break;
	default:
		ACCESS(uint32_t);
	}
}

static void set(struct dice *dice, struct victim *victim, const struct mood *mood, uint64_t offset,
		uint64_t value)
{
	if (happens(dice, 16 * mood->bad_register))
		value = register_value(dice, victim, offset);
	victim->registers[offset / sizeof(uint32_t)] = (uint32_t)value;
	if (happens(dice, 16 * mood->bad_register))
		poke(dice, victim);
}

#define SET(name, value) set(dice, victim, mood, VIRTIO_MMIO_##name, value)

static void start_ring(struct dice *dice, struct victim *victim, const struct mood *mood,
		       unsigned int queue)
{
	struct ring *ring = &victim->rings[queue];
	size_t number = (size_t)(victim - victims) * QUEUES_MAX + queue;

	ring->size = (uint16_t)ONE_OF(dice, BIT(below(dice, 9)), 64, RING_SIZE_MAX);
	ring->next_desc = 0;
	ring->available.index = 0;
	ring->used = (void *)(arena() + ARENA_USED_RINGS + number * USED_RING_SIZE);
	ring->used->idx = 0;
	SET(QUEUE_NUM, ring->size);
	SET(QUEUE_DESC_LOW, (uintptr_t)ring->pool);
	SET(QUEUE_AVAIL_LOW, (uintptr_t)&ring->available);
	SET(QUEUE_USED_LOW, (uintptr_t)ring->used);
	SET(QUEUE_READY, !one_in(dice, 32));
}

static void start_victim(struct dice *dice, struct victim *victim, const struct mood *mood)
{
	uint32_t status = VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER;

	SET(STATUS, 0);
	SET(STATUS, status);

	uint32_t features = REGISTER(DEVICE_FEATURES) & ONE_OF(dice, UINT32_MAX, roll(dice));

	victim->takes_tables = features & BIT(VIRTIO_RING_F_INDIRECT_DESC);
	SET(DRIVER_FEATURES, features);
	SET(DRIVER_FEATURES_SEL, 1);
	SET(DRIVER_FEATURES, BIT(VIRTIO_F_VERSION_1 % 32));
	SET(STATUS, status |= VIRTIO_CONFIG_S_FEATURES_OK);
	for (unsigned int queue = 0; queue < victim->queue_count; queue++) {
		SET(QUEUE_SEL, queue);
		start_ring(dice, victim, mood, queue);
	}
	SET(STATUS, status | VIRTIO_CONFIG_S_DRIVER_OK);
}

static uint16_t take_slot(uint16_t *next, uint16_t size, bool for_table)
{
	while (points_at_table(*next % size) != for_table)
		++*next;
	return (*next)++ % size;
}

/* Cuts the request into buffers at random places. Returns the head, and the last in `*last`. */
static uint16_t lay_out(struct dice *dice, struct request request,
			volatile struct vring_desc *table, uint16_t *next, uint16_t size,
			uint16_t *last)
{
	uint16_t head = take_slot(next, size, false);

	for (uint16_t index = head;; index = table[index].next) {
		uint32_t *left = request.readable ? &request.readable : &request.writable;
		uint32_t length = one_in(dice, 3) ? (uint32_t)below(dice, *left + 1) : *left;

		if (request.address < arena() + ARENA_USED_RINGS)
			length &= ~3U;
		table[index].addr = request.address;
		table[index].len = length;
		table[index].flags = request.readable ? 0 : VRING_DESC_F_WRITE;
		request.address += length;
		*left -= length;
		*last = index;
		if (!request.readable && !request.writable)
			return head;
		table[index].flags |= VRING_DESC_F_NEXT;
		table[index].next = take_slot(next, size, false);
	}
}

/* Returns the head, and leaves the focus on one of the request's descriptors. */
static uint16_t describe(struct dice *dice, struct victim *victim, struct ring *ring,
			 struct request request)
{
	uint16_t head, last, first = 0;
	unsigned int table = RING_SIZE_MAX + 8 * (unsigned int)below(dice, TABLE_SIZE_MAX / 8);

	if (ring->size == 1 || !one_in(dice, victim->takes_tables ? 3 : 200)) {
		head = lay_out(dice, request, ring->pool, &ring->next_desc, ring->size, &last);
		focus.descriptor = ONE_OF(dice, head, last);
		return head;
	}
	lay_out(dice, request, &ring->pool[table], &first, TABLE_SIZE_MAX, &last);
	head = take_slot(&ring->next_desc, ring->size, true);
	ring->pool[head].addr = (uintptr_t)&ring->pool[table];
	ring->pool[head].len = (last + 1) * sizeof(ring->pool[0]);
	ring->pool[head].flags = VRING_DESC_F_INDIRECT;
	focus.descriptor = ONE_OF(dice, head, table, table + last);
	return head;
}

/* The flags, the index, a slot, or the index at which to interrupt. */
static volatile uint16_t *some_index(struct dice *dice, struct ring *ring)
{
	uint16_t latest = (uint16_t)(ring->available.index - 1) % RING_SIZE_MAX;

	return &ring->available.flags +
	       ONE_OF(dice, 0, 1, 2 + latest, 2 + below(dice, RING_SIZE_MAX + 1));
}

static bool is_broken(struct victim *victim)
{
	return (REGISTER(STATUS) & (VIRTIO_CONFIG_S_NEEDS_RESET | VIRTIO_CONFIG_S_DRIVER_OK)) !=
	       VIRTIO_CONFIG_S_DRIVER_OK;
}

/* False once the device has given up. */
static bool take_step(struct dice *dice, struct victim *victim, const struct mood *mood)
{
	unsigned int queue = (unsigned int)below(dice, victim->queue_count);
	struct ring *ring = &victim->rings[queue];
	struct request request = make_request(dice, victim->id, queue);
	uint16_t index = ring->available.index, used = ring->used->idx;

	/* Mostly it has the manners not to overfill the ring. */
	if ((uint16_t)(index - used) >= MAX(ring->size / 4, 1) && !one_in(dice, 16))
		return !is_broken(victim);
	focus.queue = queue;
	if (victim->id != VIRTIO_ID_BALLOON)
		focus.header = request.address;
	ring->available.ring[index % ring->size] = describe(dice, victim, ring, request);
	if (happens(dice, mood->bad_descriptor))
		garble_descriptor(dice, victim->id, ring->pool, focus.descriptor);
	__atomic_store_n(&ring->available.index, index + 1, __ATOMIC_SEQ_CST);
	if (happens(dice, mood->bad_index))
		*some_index(dice, ring) = (uint16_t)wild_number(dice);
	REGISTER(QUEUE_NOTIFY) = queue;
	if (happens(dice, mood->bad_register))
		poke(dice, victim);

	if (request.waits_for_host || one_in(dice, 2))
		return true;
	for (unsigned int poll = 0; poll < POLLS_MAX && ring->used->idx == used; poll++)
		if (is_broken(victim))
			return false;
	return true;
}

/* It ends with no reset, and often with requests in flight. */
static void run_episode(struct dice *dice, struct victim *victim)
{
	const struct mood *mood = &moods[below(dice, ARRAY_SIZE(moods))];

	focus.victim = NULL;
	focus.pokes = mood->bad_register;
	start_victim(dice, victim, mood);
	focus.victim = victim;
	for (uint64_t steps = 1 + below(dice, STEPS_MAX); steps && take_step(dice, victim, mood);)
		steps--;
	while (mood->bad_register && !one_in(dice, 16))
		poke(dice, victim);
}

static void run_episodes(struct dice *dice, uint64_t count, uint64_t devices)
{
	while (count) {
		uint64_t which = below(dice, VICTIMS_MAX);

		if (devices & BIT(which)) {
			run_episode(dice, &victims[which]);
			count--;
		}
	}
}

static void linger(struct dice *dice)
{
	for (volatile uint64_t spins = below(dice, 32); spins; spins--)
		;
}

/*
 * Swaps something for garbage and back again, so that a device which fetched it twice could check
 * one value and use the other.
 */
static void meddle(struct dice *dice)
{
	struct victim *victim = focus.victim;

	if (!victim)
		return;

	struct ring *ring = &victim->rings[focus.queue];
	unsigned int index = focus.descriptor;
	volatile struct vring_desc *desc = &ring->pool[index];
	struct vring_desc old = { desc->addr, desc->len, desc->flags, desc->next };
	volatile uint16_t *word = one_in(dice, 8) ? some_index(dice, ring) :
						    (uint16_t *)focus.header + below(dice, 24);
	uint16_t old_word = *word;

	*word = (uint16_t)wild_number(dice);
	garble_descriptor(dice, victim->id, ring->pool, index);
	linger(dice);
	*word = old_word;
	desc->addr = old.addr;
	desc->len = old.len;
	desc->flags = old.flags;
	desc->next = old.next;
	for (int i = 0; i < 16; i++)
		linger(dice);
	if (focus.pokes && one_in(dice, 64))
		poke(dice, victim);
	focus.rewrites++;
}

static void meet(struct victim *victim, volatile uint32_t *registers)
{
	if (!registers)
		fail("no such device");
	victim->registers = registers;
	victim->id = REGISTER(DEVICE_ID);
	for (; victim->queue_count < QUEUES_MAX; victim->queue_count++) {
		REGISTER(QUEUE_SEL) = victim->queue_count;
		if (!REGISTER(QUEUE_NUM_MAX))
			break;
	}
	ARRAY_FOR_EACH(ring, victim->rings)
		for (unsigned int i = 0; i < POOL_SIZE; i++) {
			ring->pool[i].addr = BIT(40);
			ring->pool[i].flags = points_at_table(i) ? VRING_DESC_F_INDIRECT : 0;
		}
}

void storm(const uint64_t *arguments)
{
	struct dice dice = { arguments[0] };

	if (!arguments[2] || arguments[2] >= BIT(VICTIMS_MAX))
		fail("the set of devices is empty or too large");
	for (unsigned int i = 0; i < VICTIMS_MAX; i++)
		if (arguments[2] & BIT(i) && !victims[i].registers)
			meet(&victims[i], arch_virtio_window(i));
	focus.header = arena() + ARENA_DATA;
	focus.rewrites = 0;

	for (uint64_t spell = 0; spell < arguments[1]; spell++) {
		run_episodes(&dice, EPISODES_PER_SPELL / 2, arguments[2]);
		second_cpu_repeat(meddle, roll(&dice));
		run_episodes(&dice, EPISODES_PER_SPELL / 2, arguments[2]);
		focus.victim = NULL;
		second_cpu_stop();
	}
	print(" %lu", focus.rewrites);
}
