/*
 * Commands that move data between a physical address and a drive, a network or the entropy source.
 */
#include <linux/virtio_blk.h>

#include "tests/bare/virtio.h"

#define NET_RX 0
#define NET_TX 1
#define NET_HEADER_SIZE 12

/* DRIVE SECTOR ADDRESS LENGTH. Answers with the device's status. */
static void blk_transfer(uint32_t type, const uint64_t *arguments)
{
	struct device *blk = virtio_device(VIRTIO_ID_BLOCK, arguments[0], 1);
	struct virtio_blk_outhdr header = { .type = type, .sector = arguments[1] };
	uint8_t status = UINT8_MAX;
	const struct buffer request[] = {
		BUFFER_OUT(header),
		{ arguments[2], (uint32_t)arguments[3], type == VIRTIO_BLK_T_IN },
		BUFFER_IN(status),
	};

	queue_call(&blk->queues[0], request, ARRAY_SIZE(request));
	print(" %lu", (uint64_t)status);
}

static void blk_read(const uint64_t *arguments)
{
	blk_transfer(VIRTIO_BLK_T_IN, arguments);
}

static void blk_write(const uint64_t *arguments)
{
	blk_transfer(VIRTIO_BLK_T_OUT, arguments);
}

/* ADDRESS LENGTH. Answers with the length of what came. */
static void entropy(const uint64_t *arguments)
{
	struct device *rng = virtio_device(VIRTIO_ID_RNG, 0, 1);
	const struct buffer request = { arguments[0], (uint32_t)arguments[1], true };

	print(" %lu", (uint64_t)queue_call(&rng->queues[0], &request, 1));
}

/* ADDRESS LENGTH, of one Ethernet frame. */
static uint32_t net_transfer(unsigned int queue, const uint64_t *arguments)
{
	struct device *net = virtio_device(VIRTIO_ID_NET, 0, 2);
	uint8_t header[NET_HEADER_SIZE] = { 0 };
	const struct buffer request[] = {
		{ (uintptr_t)header, sizeof(header), queue == NET_RX },
		{ arguments[0], (uint32_t)arguments[1], queue == NET_RX },
	};

	return queue_call(&net->queues[queue], request, ARRAY_SIZE(request));
}

static void net_send(const uint64_t *arguments)
{
	net_transfer(NET_TX, arguments);
}

/* Answers with the frame's length. */
static void net_receive(const uint64_t *arguments)
{
	print(" %lu", (uint64_t)net_transfer(NET_RX, arguments) - NET_HEADER_SIZE);
}

const struct command device_commands[] = {
	{ "blk-read", 4, blk_read },	   { "blk-write", 4, blk_write }, { "entropy", 2, entropy },
	{ "net-receive", 2, net_receive }, { "net-send", 2, net_send },	  { 0 },
};
