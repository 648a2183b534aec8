#include "tests/unit/driver.h"

#include <sys/mman.h>

#include "base/checked.h"
#include "base/fd.h"

#define SETTLE_ROUNDS_MAX 100000
#define WAIT_MS 30000
#define GUARD_SIZE MIB

/* Between guards, as the monitor's is: a sanitizer does not watch the edges of a mapping. */
static uint8_t *map_ram(void)
{
	uint8_t *start = mmap(NULL, DRIVER_RAM_SIZE + 2 * GUARD_SIZE, PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ck_assert(start != MAP_FAILED);
	ck_assert(mprotect(start + GUARD_SIZE, DRIVER_RAM_SIZE, PROT_READ | PROT_WRITE) == 0);
	return start + GUARD_SIZE;
}

static void attach(struct driver *driver, struct virtio_dev *dev)
{
	assert_ok(virtio_mmio_init(&driver->mmio, dev, &driver->mem, &driver->loop, driver->irq_fd,
				   &err));
}

static void destroy_device(struct driver *driver)
{
	virtio_mmio_destroy(&driver->mmio);
	driver->mmio.dev->ops->destroy(driver->mmio.dev);
}

struct driver *driver_attach(struct virtio_dev *dev)
{
	struct driver *driver = calloc(1, sizeof(*driver));

	ck_assert(driver && dev);
	driver->mem = (struct guest_mem){
		.page_size = (uint64_t)getpagesize(),
		.host = map_ram(),
		.size = DRIVER_RAM_SIZE,
		.regions = { { 0, DRIVER_RAM_SIZE } },
		.region_count = 1,
		.dirty = calloc(1, DRIVER_RAM_SIZE / GUEST_PAGE_SIZE / 8),
	};
	driver->irq_fd = event_open();
	assert_ok(loop_init(&driver->loop, &err));
	attach(driver, dev);
	return driver;
}

void driver_free(struct driver *driver)
{
	destroy_device(driver);
	loop_destroy(&driver->loop);
	close(driver->irq_fd);
	munmap(driver->mem.host - GUARD_SIZE, DRIVER_RAM_SIZE + 2 * GUARD_SIZE);
	free(driver->mem.dirty);
	free(driver);
}

uint32_t driver_read(struct driver *driver, uint64_t offset)
{
	return (uint32_t)driver->mmio.io.read(&driver->mmio.io, offset, 4);
}

void driver_write(struct driver *driver, uint64_t offset, uint32_t value)
{
	driver->mmio.io.write(&driver->mmio.io, offset, 4, value);
}

void driver_read_config(struct driver *driver, size_t offset, void *data, size_t length)
{
	struct io_device *io = &driver->mmio.io;

	for (size_t i = 0; i < length; i++)
		((uint8_t *)data)[i] = (uint8_t)io->read(io, VIRTIO_MMIO_CONFIG + offset + i, 1);
}

static void add_status(struct driver *driver, uint32_t bit)
{
	driver_write(driver, VIRTIO_MMIO_STATUS, driver_read(driver, VIRTIO_MMIO_STATUS) | bit);
}

void driver_negotiate(struct driver *driver, uint64_t declined)
{
	driver_write(driver, VIRTIO_MMIO_STATUS, 0);
	add_status(driver, VIRTIO_CONFIG_S_ACKNOWLEDGE);
	add_status(driver, VIRTIO_CONFIG_S_DRIVER);
	for (uint32_t half = 0; half < 2; half++) {
		driver_write(driver, VIRTIO_MMIO_DEVICE_FEATURES_SEL, half);
		driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES_SEL, half);
		driver_write(driver, VIRTIO_MMIO_DRIVER_FEATURES,
			     driver_read(driver, VIRTIO_MMIO_DEVICE_FEATURES) &
				     ~(uint32_t)(declined >> (32 * half)));
	}
	add_status(driver, VIRTIO_CONFIG_S_FEATURES_OK);
}

void driver_set_up_queue(struct driver *driver, unsigned int queue, unsigned int size)
{
	struct vring *ring = &driver->queues[queue].ring;

	driver->queues[queue] = (struct driver_queue){ 0 };
	driver->next_free = align_up(driver->next_free, GUEST_PAGE_SIZE);
	vring_init(ring, size, driver_alloc(driver, vring_size(size, GUEST_PAGE_SIZE)),
		   GUEST_PAGE_SIZE);
	driver_write(driver, VIRTIO_MMIO_QUEUE_SEL, queue);
	driver_write(driver, VIRTIO_MMIO_QUEUE_NUM, size);
	driver_write(driver, VIRTIO_MMIO_QUEUE_DESC_LOW, driver_address(driver, ring->desc));
	driver_write(driver, VIRTIO_MMIO_QUEUE_AVAIL_LOW, driver_address(driver, ring->avail));
	driver_write(driver, VIRTIO_MMIO_QUEUE_USED_LOW, driver_address(driver, ring->used));
	driver_write(driver, VIRTIO_MMIO_QUEUE_READY, 1);
}

void driver_start(struct driver *driver, uint64_t declined)
{
	driver_negotiate(driver, declined);
	for (unsigned int i = 0; i < driver->mmio.dev->queue_count; i++)
		driver_set_up_queue(driver, i, VIRTQ_SIZE_MAX);
	add_status(driver, VIRTIO_CONFIG_S_DRIVER_OK);
	ck_assert_uint_eq(driver_read(driver, VIRTIO_MMIO_STATUS), 0xf);
	driver_settle(driver);
}

void *driver_alloc(struct driver *driver, size_t length)
{
	uint64_t address = align_up(driver->next_free, 16);

	ck_assert(range_fits(address, length, DRIVER_RAM_SIZE));
	driver->next_free = address + length;
	return driver->mem.host + address;
}

uint64_t driver_address(const struct driver *driver, const void *data)
{
	return (uint64_t)((const uint8_t *)data - driver->mem.host);
}

void driver_publish(struct driver *driver, unsigned int queue, uint16_t head)
{
	struct vring *ring = &driver->queues[queue].ring;

	ring->avail->ring[ring->avail->idx++ % ring->num] = head;
}

uint16_t driver_add(struct driver *driver, unsigned int queue, const struct driver_buffer *buffers,
		    size_t count)
{
	struct driver_queue *q = &driver->queues[queue];
	uint16_t head = q->next_desc;

	for (size_t i = 0; i < count; i++) {
		struct vring_desc *desc = &q->ring.desc[q->next_desc];

		q->next_desc = (q->next_desc + 1) % q->ring.num;
		*desc = (struct vring_desc){
			.addr = driver_address(driver, buffers[i].data),
			.len = buffers[i].length,
			.flags = (buffers[i].writable ? VRING_DESC_F_WRITE : 0) |
				 (i + 1 < count ? VRING_DESC_F_NEXT : 0),
			.next = q->next_desc,
		};
	}
	driver_publish(driver, queue, head);
	return head;
}

void driver_settle(struct driver *driver)
{
	for (int round = 0; loop_run_once(&driver->loop, 0); round++)
		if (round == SETTLE_ROUNDS_MAX)
			ck_abort_msg("the device never idles");
}

void driver_kick(struct driver *driver, unsigned int queue)
{
	driver_write(driver, VIRTIO_MMIO_QUEUE_NOTIFY, queue);
	driver_settle(driver);
}

bool driver_take_used(struct driver *driver, unsigned int queue, struct vring_used_elem *used)
{
	struct driver_queue *q = &driver->queues[queue];

	if (q->ring.used->idx == q->next_used)
		return false;
	*used = q->ring.used->ring[q->next_used++ % q->ring.num];
	vring_used_event(&q->ring) = q->next_used;
	return true;
}

struct vring_used_elem driver_wait_used(struct driver *driver, unsigned int queue)
{
	struct vring_used_elem used;

	while (!driver_take_used(driver, queue, &used)) {
		/* io_uring ends a wait with EINTR to run its completions. */
		errno = 0;
		if (!loop_run_once(&driver->loop, WAIT_MS) && errno != EINTR)
			ck_abort_msg("nothing completes on queue %u", queue);
	}
	return used;
}

bool driver_needs_reset(struct driver *driver)
{
	return driver_read(driver, VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_NEEDS_RESET;
}

void driver_migrate(struct driver *driver, struct virtio_dev *fresh)
{
	AUTO_BUF struct buf state = { 0 };

	virtio_mmio_save(&driver->mmio, &state);
	destroy_device(driver);
	attach(driver, fresh);
	assert_ok(virtio_mmio_load(&driver->mmio, (struct state_reader){ state.data, state.length },
				   &err));
	virtio_mmio_resume(&driver->mmio);
	driver_settle(driver);
}
