/*
 * Receive buffers that a device has popped ahead of need, oldest first. With these, one read from
 * the host can fill many requests, and those that it leaves empty are not walked a second time.
 */
#pragma once

#include "devices/virtq.h"

struct virtq_stock_item {
	uint16_t head;
	uint16_t segment_count;
	uint32_t length;
};

struct virtq_stock {
	struct virtq *q;
	uint32_t min_length; /* a smaller buffer marks the device as needing a reset */

	unsigned int count;
	size_t bytes;
	bool is_full; /* as of the last fill: waiting for the guest would add nothing */

	unsigned int first_item;
	unsigned int first_segment;
	unsigned int segment_count;
	struct virtq_stock_item items[VIRTQ_SIZE_MAX];
	struct iovec segments[VIRTQ_SIZE_MAX];
};

/* Pops requests until the stock holds `bytes` or there are no more. False if none can be used. */
MUST_CHECK bool virtq_stock_fill(struct virtq_stock *stock, size_t bytes);

/* All the buffers, end to end. It is valid until the next fill. */
struct iov_cursor virtq_stock_cursor(const struct virtq_stock *stock);
/* The size of the buffer that has `index` older ones before it. */
uint32_t virtq_stock_length(const struct virtq_stock *stock, unsigned int index);

/* Pushes the oldest request, to which the device has written `written` bytes. */
void virtq_stock_push(struct virtq_stock *stock, uint32_t written);
/* Puts every request back on the ring. */
void virtq_stock_unpop(struct virtq_stock *stock);
