#include "base/fd.h"
#include "tests/unit/driver.h"

#define SIZE 8
#define NEXT VRING_DESC_F_NEXT
#define WRITE VRING_DESC_F_WRITE
#define INDIRECT VRING_DESC_F_INDIRECT

/* Guest addresses well clear of the rings. */
#define TABLE (1 * MIB)
#define DATA (2 * MIB)

static struct driver *driver;
static struct virtio_dev dev;
static struct virtq *const q = &dev.queues[0];
static struct vring *ring;
static struct virtq_request req;

/* The device does nothing: the tests work its queue themselves. */
static void ignore_notify(struct virtio_dev *unused, struct virtq *queue)
{
}

static void start(unsigned int size, uint64_t declined)
{
	static const struct virtio_ops ops = { .notify = ignore_notify };

	virtio_init(&dev, &ops, 1, "test");
	driver = driver_attach(&dev);
	ring = &driver->queues[0].ring;
	driver_negotiate(driver, declined);
	driver_set_up_queue(driver, 0, size);
	driver_write(driver, VIRTIO_MMIO_STATUS, 0xf);
}

static uint16_t add_request(void)
{
	return driver_add(driver, 0, &(struct driver_buffer){ driver->mem.host + DATA, 1 }, 1);
}

static void serve_one(void)
{
	ck_assert(virtq_pop(q, &req));
	virtq_push(q, req.head, 0);
	virtq_flush(q);
}

static void assert_broken(void)
{
	ck_assert(!virtq_pop(q, &req));
	ck_assert(driver_needs_reset(driver));
	ck_assert(driver_read(driver, VIRTIO_MMIO_INTERRUPT_STATUS) & VIRTIO_MMIO_INT_CONFIG);
}

static bool take_dirty(uint64_t address)
{
	uint64_t page = address / GUEST_PAGE_SIZE;

	return atomic_fetch_and(&driver->mem.dirty[page / 64], ~BIT(page % 64)) & BIT(page % 64);
}

TEST(test_virtq_chain_becomes_a_readable_and_a_writable_stream)
{
	start(SIZE, 0);
	char *data = driver_alloc(driver, 16), text[6] = "";
	struct driver_buffer buffers[] = {
		{ data + 3, 2 },	{ data, 0 },	       { data, 3 },
		{ data + 12, 1, true }, { data + 8, 3, true },
	};
	struct vring_used_elem used;

	memcpy(data, "llohe", 6);
	add_request();
	serve_one();
	ck_assert(driver_take_used(driver, 0, &used));
	uint16_t head = driver_add(driver, 0, buffers, ARRAY_SIZE(buffers));

	ck_assert(virtq_pop(q, &req));
	ck_assert(iov_read(&req.readable, text, 5) && iov_write(&req.writable, "abcd", 4));
	ck_assert_uint_eq(req.readable.left + req.writable.left, 0);
	ck_assert_str_eq(text, "hello");
	ck_assert_mem_eq(data + 8, "bcd\0a", 5);

	virtq_push(q, req.head, 4);
	ck_assert(!driver_take_used(driver, 0, &used));
	virtq_flush(q);
	ck_assert(driver_take_used(driver, 0, &used));
	ck_assert(used.id == head && used.len == 4);
}

struct layout {
	const char *name;
	struct vring_desc ring[2];
	struct vring_desc table[2];
};

static void publish(const struct layout *layout)
{
	memcpy(ring->desc, layout->ring, sizeof(layout->ring));
	memcpy(driver->mem.host + TABLE, layout->table, sizeof(layout->table));
	driver_publish(driver, 0, 0);
}

static const struct layout hostile[] = {
	{ "next is past the ring", { { DATA, 1, NEXT, SIZE } } },
	{ "a descriptor leads to itself", { { DATA, 1, NEXT, 0 } } },
	{ "a loop of empty buffers", { { DATA, 0, NEXT, 1 }, { DATA, 0, NEXT, 0 } } },
	{ "a buffer ends past RAM", { { DRIVER_RAM_SIZE - 1, 2 } } },
	{ "a writable buffer ends past RAM", { { DRIVER_RAM_SIZE - 1, 2, WRITE } } },
	{ "a buffer is a device's registers", { { 0xc0001000, 4, WRITE } } },
	{ "a buffer wraps round to RAM", { { UINT64_MAX - 7, 16 } } },
	{ "a length is negative if signed", { { DATA, UINT32_MAX } } },
	{ "readable follows writable", { { DATA, 1, WRITE | NEXT, 1 }, { DATA, 1 } } },
	{ "a table is empty", { { TABLE, 0, INDIRECT } } },
	{ "a table ends within a descriptor", { { TABLE, 24, INDIRECT } } },
	{ "a table ends past RAM", { { DRIVER_RAM_SIZE - 16, 32, INDIRECT } } },
	{ "a table wraps round to RAM", { { UINT64_MAX - 15, 32, INDIRECT } } },
	{ "a table is chained", { { TABLE, 16, INDIRECT | NEXT, 1 } } },
	{ "a table is nested", { { TABLE, 16, INDIRECT } }, { { TABLE + 16, 16, INDIRECT } } },
	{ "a table holds itself", { { TABLE, 16, INDIRECT } }, { { TABLE, 16, INDIRECT } } },
	{ "next is past the table", { { TABLE, 16, INDIRECT } }, { { DATA, 1, NEXT, 1 } } },
	{ "a huge table loops", { { TABLE, MIB, INDIRECT } }, { { DATA, 1, NEXT, 0 } } },
	{ "a table's buffer is past RAM", { { TABLE, 16, INDIRECT } }, { { DRIVER_RAM_SIZE, 1 } } },
	{ "a table's readable follows writable",
	  { { DATA, 1, WRITE | NEXT, 1 }, { TABLE, 16, INDIRECT } },
	  { { DATA, 1 } } },
};

TEST_EACH(test_virtq_malformed_chain_stops_the_device_until_it_is_reset, ARRAY_SIZE(hostile))
{
	start(SIZE, 0);
	publish(&hostile[_i]);
	ck_assert_msg(!virtq_pop(q, &req), "accepted: %s", hostile[_i].name);

	ring->desc[0] = (struct vring_desc){ DATA, 1 };
	assert_broken();
	ck_assert_uint_eq(ring->used->idx, 0);

	driver_start(driver, 0);
	add_request();
	serve_one();
}

TEST(test_virtq_head_past_the_ring_is_refused)
{
	start(SIZE, 0);
	driver_publish(driver, 0, SIZE);
	assert_broken();
}

TEST(test_virtq_last_byte_of_ram_is_usable)
{
	start(SIZE, 0);
	publish(&(struct layout){ .ring = { { DRIVER_RAM_SIZE - 1, 1, WRITE } } });
	serve_one();
}

TEST_EACH(test_virtq_chain_may_hold_just_under_4_gib, 2)
{
	struct driver_buffer buffers[4 * GIB / DRIVER_RAM_SIZE];

	start(VIRTQ_SIZE_MAX, 0);
	ARRAY_FOR_EACH(buffer, buffers)
		*buffer = (struct driver_buffer){ driver->mem.host, DRIVER_RAM_SIZE };
	buffers[0].length -= _i;
	driver_add(driver, 0, buffers, ARRAY_SIZE(buffers));
	ck_assert_int_eq(virtq_pop(q, &req), _i);
}

TEST_EACH(test_virtq_table_may_be_as_long_as_the_queue_and_no_longer, 2)
{
	start(VIRTQ_SIZE_MAX, 0);
	struct vring_desc *table = (void *)(driver->mem.host + TABLE);
	unsigned int count = VIRTQ_SIZE_MAX + _i;

	publish(&(struct layout){ .ring = { { TABLE, count * sizeof(*table), INDIRECT } } });
	for (unsigned int i = 0; i < count; i++)
		table[i] = (struct vring_desc){ DATA, 1, i + 1 < count ? NEXT : 0, i + 1 };
	ck_assert_int_eq(virtq_pop(q, &req), count == VIRTQ_SIZE_MAX);
}

TEST(test_virtq_table_may_be_unaligned_and_follow_direct_buffers)
{
	struct vring_desc table[] = { { DATA, 2, NEXT, 2 }, { 0 }, { DATA, 4, WRITE } };

	start(SIZE, 0);
	/* The specification has the device ignore WRITE on the descriptor of a table. */
	publish(&(struct layout){
		.ring = { { DATA, 1, NEXT, 1 }, { TABLE + 1, sizeof(table), INDIRECT | WRITE } } });
	memcpy(driver->mem.host + TABLE + 1, table, sizeof(table));
	ck_assert(virtq_pop(q, &req));
	ck_assert(req.readable.left == 3 && req.writable.left == 4);
}

TEST(test_virtq_table_needs_its_feature)
{
	start(SIZE, BIT(VIRTIO_RING_F_INDIRECT_DESC));
	publish(&(struct layout){ .ring = { { TABLE, 16, INDIRECT } }, .table = { { DATA, 1 } } });
	assert_broken();
}

TEST(test_virtq_request_is_unmoved_by_later_writes_to_the_ring)
{
	start(SIZE, 0);
	publish(&(struct layout){ .ring = { { DATA, 1, WRITE } } });
	ck_assert(virtq_pop(q, &req));
	memset(ring->desc, 0xff, vring_size(SIZE, GUEST_PAGE_SIZE));

	ck_assert(iov_write(&req.writable, "x", 1) && req.writable.left == 0);
	virtq_push(q, req.head, 1);
	virtq_flush(q);
	ck_assert_int_eq(driver->mem.host[DATA], 'x');
	ck_assert(ring->used->idx == 1 && ring->used->ring[0].id == 0);
}

TEST_EACH(test_virtq_available_index_cannot_leap, 3)
{
	start(SIZE, 0);
	ring->avail->idx = (uint16_t[]){ SIZE + 1, 0x8000, 0xffff }[_i];
	assert_broken();
}

TEST(test_virtq_available_index_cannot_go_back)
{
	start(SIZE, 0);
	add_request();
	ck_assert(virtq_pop(q, &req));
	ring->avail->idx = 0;
	assert_broken();
}

/* Pushed but not flushed: this is also what ends a wake-up while the guest keeps adding. */
TEST(test_virtq_requests_in_flight_are_bounded_by_its_size)
{
	start(SIZE, 0);
	for (int i = 0; i < SIZE; i++) {
		add_request();
		ck_assert(virtq_pop(q, &req));
		virtq_push(q, req.head, 0);
	}
	add_request();
	assert_broken();
}

TEST_EACH(test_virtq_indices_wrap_around, 3)
{
	unsigned int size = (unsigned int[]){ 1, SIZE, VIRTQ_SIZE_MAX }[_i];
	struct vring_used_elem used;
	uint64_t seed = 1;
	bool correct = true; /* an assertion costs a system call */

	start(size, 0);
	for (uint32_t done = 0; done < 0x10000 + 3 * size;) {
		uint32_t batch = 1 + unit_random(&seed) % size;

		for (uint32_t i = 0; i < batch; i++)
			add_request();
		for (uint32_t i = 0; virtq_pop(q, &req); i++)
			virtq_push(q, req.head, done + i);
		virtq_flush(q);
		correct &= event_take(driver->irq_fd);
		for (; batch; batch--, done++)
			correct &= driver_take_used(driver, 0, &used) && used.id == done % size &&
				   used.len == done;
	}
	ck_assert(correct);
}

TEST(test_virtq_unpopped_requests_come_again_in_order)
{
	start(SIZE, 0);
	for (int i = 0; i < 3; i++) {
		add_request();
		ck_assert(virtq_pop(q, &req));
	}
	virtq_unpop(q, 2);
	ck_assert(virtq_pop(q, &req) && req.head == 1);
	ck_assert(virtq_pop(q, &req) && req.head == 2);
	ck_assert(!virtq_pop(q, &req) && !driver_needs_reset(driver));
}

TEST(test_virtq_interrupts_only_at_the_used_event)
{
	start(SIZE, 0);
	ring->avail->flags = VRING_AVAIL_F_NO_INTERRUPT; /* means nothing with event indices */
	vring_used_event(ring) = 2;
	for (int i = 0; i < 5; i++) {
		add_request();
		serve_one();
		ck_assert_int_eq(event_take(driver->irq_fd), i == 2);
	}
}

TEST(test_virtq_asks_for_a_notification_only_when_it_is_empty)
{
	start(SIZE, 0);
	add_request();
	add_request();
	serve_one();
	serve_one();
	ck_assert_uint_eq(vring_avail_event(ring), 0);
	ck_assert(!virtq_pop(q, &req));
	ck_assert_uint_eq(vring_avail_event(ring), 2);
}

TEST(test_virtq_without_event_indices_obeys_the_flag)
{
	start(SIZE, BIT(VIRTIO_RING_F_EVENT_IDX));
	for (int i = 0; i < 4; i++) {
		ring->avail->flags = i % 2 ? VRING_AVAIL_F_NO_INTERRUPT : 0;
		add_request();
		serve_one();
		ck_assert_int_eq(event_take(driver->irq_fd), !ring->avail->flags);
	}
	ck_assert(!virtq_pop(q, &req));
	ck_assert_uint_eq(vring_avail_event(ring), 0);
}

TEST(test_virtq_flush_of_nothing_does_not_interrupt)
{
	start(SIZE, BIT(VIRTIO_RING_F_EVENT_IDX));
	virtq_flush(q);
	ck_assert(!event_take(driver->irq_fd));
}

TEST(test_virtq_marks_dirty_what_the_device_may_write)
{
	start(SIZE, 0);
	uint64_t used = driver_address(driver, ring->used);

	publish(&(struct layout){ .ring = { { TABLE, 1, NEXT, 1 }, { DATA - 1, 2, WRITE } } });
	take_dirty(used);
	serve_one();
	ck_assert(take_dirty(DATA - 1) && take_dirty(DATA) && take_dirty(used));
	ck_assert(!take_dirty(TABLE) && !take_dirty(DATA + GUEST_PAGE_SIZE));
	ck_assert(!take_dirty(driver_address(driver, ring->desc)));

	/* Finding the queue empty writes the event index. */
	ck_assert(!virtq_pop(q, &req));
	ck_assert(take_dirty(used));
}
