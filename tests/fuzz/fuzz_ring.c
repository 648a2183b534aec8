/*
 * The ring walker, with the input as the guest's RAM. That is on the heap and has two regions, so
 * a step beyond either is seen. The first step is the queue's registers, and the second the RAM.
 */
#include "devices/virtio.h"
#include "devices/virtq_stock.h"
#include "tests/fuzz/fuzz.h"

#define REGION_SIZE GUEST_PAGE_SIZE
#define HIGH_REGION (4 * GIB)
#define COPY_MAX 64

static void check_buffers(const struct guest_mem *mem, struct iov_cursor cursor, bool is_writable)
{
	struct iovec vec[VIRTQ_SIZE_MAX];
	size_t count = iov_export(cursor, vec, ARRAY_SIZE(vec)), total = 0;

	for (size_t i = 0; i < count; i++) {
		size_t offset = (uint8_t *)vec[i].iov_base - mem->host;

		ck_assert(offset < mem->size &&
			  vec[i].iov_len <= REGION_SIZE - offset % REGION_SIZE);
		ck_assert(!is_writable ||
			  guest_page_is_marked(mem->dirty, offset / GUEST_PAGE_SIZE));
		total += vec[i].iov_len;
	}
	ck_assert(total == cursor.left);
}

/* It writes to RAM, and so perhaps to the ring that it is walking. */
static void echo(struct virtq *q, struct input *step)
{
	struct virtq_request req;
	uint8_t bytes[COPY_MAX];
	size_t length = take_u8(step) % COPY_MAX;

	if (!virtq_pop(q, &req))
		return;
	ck_assert(req.head < q->size);
	check_buffers(q->dev->mem, req.readable, false);
	check_buffers(q->dev->mem, req.writable, true);
	iov_skip(&req.readable, take_u8(step));

	struct iov_cursor part = iov_take(&req.writable, take_u8(step));
	bool copied = iov_read(&req.readable, bytes, length) && iov_write(&part, bytes, length);

	virtq_push(q, req.head, copied ? length : 0);
}

static void use_stock(struct virtq *q, struct input *step)
{
	struct virtq_stock stock = { .q = q, .min_length = take_u8(step) };

	for (int round = 0; round < 2 && virtq_stock_fill(&stock, take_u16(step)); round++) {
		check_buffers(q->dev->mem, virtq_stock_cursor(&stock), true);
		virtq_stock_push(&stock, virtq_stock_length(&stock, 0));
	}
	virtq_stock_unpop(&stock);
}

static void flush(struct virtq *q, struct input *step)
{
	virtq_flush(q);
}

static void rewrite(struct virtq *q, struct input *step)
{
	input_damage(*step, q->dev->mem->host, q->dev->mem->size);
}

static void (*const actions[])(struct virtq *q, struct input *step) = { echo, use_stock, flush,
									rewrite };

void fuzz_one(struct input in)
{
	struct input registers = next_step(&in), step = next_step(&in);
	AUTO_FREE uint8_t *ram = calloc(2, REGION_SIZE);
	_Atomic uint64_t dirty = 0;
	struct guest_mem mem = {
		.host = ram,
		.size = 2 * REGION_SIZE,
		.regions = { { 0, REGION_SIZE }, { HIGH_REGION, REGION_SIZE } },
		.region_count = 2,
		.dirty = &dirty,
	};
	struct virtio_dev dev = { .mem = &mem, .irq_fd = -1 };
	struct virtq *q = dev.queues;

	memcpy(ram, step.data, MIN(step.left, mem.size));
	virtio_init(&dev, NULL, 1, "ring");
	virtq_reset(q);
	dev.features = take_u32(&registers);
	q->size = take_u32(&registers);
	q->desc_address = take_u64(&registers);
	q->avail_address = take_u64(&registers);
	q->used_address = take_u64(&registers);
	q->next_avail = take_u16(&registers);
	q->next_used = take_u16(&registers);
	if (virtq_enable(q))
		return;
	while (take_step(&in, &step)) {
		(*take_choice(&step, actions))(q, &step);
		ck_assert((uint16_t)(q->next_avail - q->flushed_used) <= q->size);
	}
}
