#include "tests/fuzz/guest.h"

#include "base/checked.h"

#define STEPS_MAX 100 /* so that the buffers fit in RAM */
#define PIECES_MAX 8
#define LENGTH_MAX (128 * KIB)

struct guest {
	const struct guest_device *device;
	struct driver *driver;
};

static struct bucket_config take_bucket(struct input *in)
{
	struct bucket_config bucket = { .is_set = true };

	bucket.size = take_u16(in);
	bucket.refill_ms = take_u8(in);
	bucket.burst = take_u8(in);
	return bucket;
}

struct limiter_config take_limits(struct input *in)
{
	struct limiter_config limits;

	limits.bytes = take_bucket(in);
	limits.ops = take_bucket(in);
	limiter_config_tidy(&limits);
	return limits;
}

static unsigned int take_queue(struct guest *guest, struct input *step)
{
	return take_u8(step) % guest->driver->mmio.dev->queue_count;
}

static void start(struct guest *guest, struct input step)
{
	struct driver *driver = guest->driver;

	driver_negotiate(driver, take_u32(&step));
	for (unsigned int i = 0; i < driver->mmio.dev->queue_count; i++)
		driver_set_up_queue(driver, i, VIRTQ_SIZE_MAX >> take_u8(&step) % 9);
	driver_write(driver, VIRTIO_MMIO_STATUS,
		     driver_read(driver, VIRTIO_MMIO_STATUS) | VIRTIO_CONFIG_S_DRIVER_OK);
}

/* Lists one side of a request, in pieces of `piece` bytes and the rest. Returns how many. */
static size_t cut(struct driver_buffer whole, uint32_t piece, struct driver_buffer *pieces)
{
	size_t count = 0;

	for (; whole.length; count++) {
		pieces[count] = whole;
		if (piece && count + 1 < PIECES_MAX)
			pieces[count].length = MIN(piece, whole.length);
		whole.data = (uint8_t *)whole.data + pieces[count].length;
		whole.length -= pieces[count].length;
	}
	return count;
}

static void add_indirect(struct driver *driver, unsigned int queue,
			 const struct driver_buffer *buffers, size_t count)
{
	struct vring_desc *table = driver_alloc(driver, count * sizeof(*table));
	struct driver_buffer whole = { table, count * sizeof(*table) };

	for (size_t i = 0; i < count; i++)
		table[i] = (struct vring_desc){
			.addr = driver_address(driver, buffers[i].data),
			.len = buffers[i].length,
			.flags = (buffers[i].writable ? VRING_DESC_F_WRITE : 0) |
				 (i + 1 < count ? VRING_DESC_F_NEXT : 0),
			.next = i + 1,
		};

	uint16_t head = driver_add(driver, queue, &whole, 1);

	driver->queues[queue].ring.desc[head].flags = VRING_DESC_F_INDIRECT;
}

/* Copies of a well-formed request: the rest of the step and some zeroes, then room for a reply. */
static void submit(struct guest *guest, struct input step)
{
	struct driver *driver = guest->driver;
	unsigned int queue = take_queue(guest, &step), copies = take_u8(&step);
	bool is_indirect = take_u8(&step) & 1;
	uint32_t piece = take_u8(&step);
	uint32_t zeroes = take_u32(&step) % LENGTH_MAX, room = take_u32(&step) % LENGTH_MAX;
	struct driver_buffer buffers[2 * PIECES_MAX];

	step.left = MIN(step.left, LENGTH_MAX);
	if (!driver->queues[queue].ring.num)
		return;

	struct driver_buffer out = { driver_alloc(driver, step.left + zeroes), step.left + zeroes };

	memcpy(out.data, step.data, step.left);
	driver->next_free = align_up(driver->next_free, GUEST_PAGE_SIZE);

	size_t count = cut(out, piece, buffers);

	count += cut((struct driver_buffer){ driver_alloc(driver, room), room, true }, piece,
		     buffers + count);
	while (copies--)
		if (is_indirect)
			add_indirect(driver, queue, buffers, count);
		else
			driver_add(driver, queue, buffers, count);
	driver_write(driver, VIRTIO_MMIO_QUEUE_NOTIFY, queue);
}

static void scribble(struct guest *guest, struct input step)
{
	struct vring *ring = &guest->driver->queues[take_queue(guest, &step)].ring;
	void *const parts[] = { ring->desc, ring->avail, ring->used };
	uint8_t *part = *take_choice(&step, parts);

	if (part)
		input_damage(step, part, GUEST_PAGE_SIZE);
}

static void access_register(struct guest *guest, struct input step)
{
	struct io_device *io = &guest->driver->mmio.io;
	unsigned int size = 1 << take_u8(&step) % 4;
	uint64_t offset = take_u16(&step) % (VIRTIO_MMIO_SIZE - size + 1);

	if (step.left)
		io->write(io, offset, size, take_uint(&step, size));
	else
		io->read(io, offset, size);
}

static void run_once(struct guest *guest, struct input step)
{
	loop_run_once(&guest->driver->loop, 0);
}

static void pass_time(struct guest *guest, struct input step)
{
	fuzz_pass_time(take_u16(&step));
	driver_settle(guest->driver);
}

static void go_on(struct driver *driver)
{
	virtio_mmio_resume(&driver->mmio);
	virtio_mmio_unpaused(&driver->mmio);
}

static void save(struct guest *guest, struct input step)
{
	AUTO_BUF struct buf state = { 0 };

	virtio_mmio_save(&guest->driver->mmio, &state);
	go_on(guest->driver);
}

static void replace_device(struct guest *guest)
{
	struct driver *driver = guest->driver;
	struct virtio_mmio *mmio = &driver->mmio;

	virtio_mmio_destroy(mmio);
	mmio->dev->ops->destroy(mmio->dev);
	assert_ok(virtio_mmio_init(mmio, guest->device->open(), &driver->mem, &driver->loop,
				   driver->irq_fd, &err));
}

/* With the state damaged by the rest of the step. Otherwise no guest can make the load fail. */
static void restore(struct guest *guest, struct input step)
{
	struct virtio_mmio *mmio = &guest->driver->mmio;
	AUTO_BUF struct buf saved = { 0 };
	size_t length = take_u16(&step);

	virtio_mmio_save(mmio, &saved);
	replace_device(guest);

	bool is_damaged = length || step.left;

	length = length ? MIN(length, saved.length) : saved.length;

	AUTO_FREE uint8_t *state = input_copy((struct input){ saved.data, length });

	input_damage(step, state, length);

	int result = virtio_mmio_load(mmio, (struct state_reader){ state, length }, &err);

	ck_assert_msg(result == 0 || is_damaged, "its own state is refused: %s", err.message);
	if (succeeds(result))
		go_on(guest->driver);
	else
		replace_device(guest);
}

static void act_as_host(struct guest *guest, struct input step)
{
	if (guest->device->host)
		guest->device->host(guest->driver, step);
}

static void (*const actions[])(struct guest *guest, struct input step) = {
	start, submit, scribble, access_register, run_once, pass_time, save, restore, act_as_host,
};

void guest_run(const struct guest_device *device, struct input in)
{
	struct guest guest = { device, driver_attach(device->open()) };
	struct input step;

	for (int count = 0; count < STEPS_MAX && take_step(&in, &step); count++) {
		__auto_type action = *take_choice(&step, actions);

		action(&guest, step);
	}
	driver_settle(guest.driver);
	driver_free(guest.driver);
}
