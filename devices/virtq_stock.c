#include "devices/virtq_stock.h"

#include <string.h>

#include "devices/virtio.h"

static void move_to_front(struct virtq_stock *stock)
{
	memmove(stock->items, stock->items + stock->first_item,
		stock->count * sizeof(stock->items[0]));
	memmove(stock->segments, stock->segments + stock->first_segment,
		stock->segment_count * sizeof(stock->segments[0]));
	stock->first_item = 0;
	stock->first_segment = 0;
}

/* False if there is no room for it. An empty stock has room for any request. */
static bool add(struct virtq_stock *stock, const struct virtq_request *req)
{
	struct iovec *segments = stock->segments + stock->segment_count;
	size_t count = iov_export(req->writable, segments,
				  ARRAY_SIZE(stock->segments) - stock->segment_count);

	if (iov_cursor(segments, count).left < req->writable.left)
		return false;
	stock->items[stock->count++] = (struct virtq_stock_item){
		.head = req->head,
		.segment_count = (uint16_t)count,
		.length = (uint32_t)req->writable.left,
	};
	stock->segment_count += count;
	stock->bytes += req->writable.left;
	return true;
}

static void top_up(struct virtq_stock *stock, size_t bytes)
{
	struct virtq_request req;

	move_to_front(stock);
	while (stock->bytes < bytes && virtq_pop(stock->q, &req)) {
		if (req.writable.left < stock->min_length) {
			virtio_fail(stock->q->dev, "a receive buffer has only %zu bytes",
				    req.writable.left);
			virtq_unpop(stock->q, 1);
			return;
		}
		if (!add(stock, &req)) {
			stock->is_full = true;
			virtq_unpop(stock->q, 1);
			return;
		}
	}
	stock->is_full = stock->segment_count >= stock->q->size;
}

bool virtq_stock_fill(struct virtq_stock *stock, size_t bytes)
{
	if (stock->bytes < bytes)
		top_up(stock, bytes);
	return stock->count && !stock->q->dev->needs_reset;
}

struct iov_cursor virtq_stock_cursor(const struct virtq_stock *stock)
{
	return (struct iov_cursor){ .vec = stock->segments + stock->first_segment,
				    .left = stock->bytes };
}

uint32_t virtq_stock_length(const struct virtq_stock *stock, unsigned int index)
{
	return stock->items[stock->first_item + index].length;
}

static uint16_t remove_oldest(struct virtq_stock *stock)
{
	struct virtq_stock_item item = stock->items[stock->first_item++];

	stock->count--;
	stock->bytes -= item.length;
	stock->first_segment += item.segment_count;
	stock->segment_count -= item.segment_count;
	return item.head;
}

void virtq_stock_push(struct virtq_stock *stock, uint32_t written)
{
	virtq_push(stock->q, remove_oldest(stock), written);
}

void virtq_stock_unpop(struct virtq_stock *stock)
{
	virtq_unpop(stock->q, stock->count);
	while (stock->count)
		remove_oldest(stock);
}
