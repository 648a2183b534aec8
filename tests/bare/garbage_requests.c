/* What the hostile driver asks of each kind of device. */
#include <linux/virtio_blk.h>
#include <linux/virtio_ids.h>
#include <linux/virtio_vsock.h>

#include "tests/bare/garbage.h"

#define REQUEST_SIZE_MAX (256 * KIB)
#define NET_HEADER_SIZE 12
#define GUEST_CID 3
#define HOST_CID 2

/* The test gives its end of the TAP and the monitor's metadata service these addresses. */
#define TAP_ADDRESS 0x0a000001
#define SERVICE_ADDRESS 0xa9fe0707

static uint64_t mostly(struct dice *dice, uint64_t usual)
{
	return one_in(dice, 16) ? wild_number(dice) : usual;
}

static uint32_t some_length(struct dice *dice)
{
	return (uint32_t)ONE_OF(dice, below(dice, 64), below(dice, 2 * KIB), below(dice, 2 * KIB),
				below(dice, 80 * KIB));
}

static void put(struct request *request, const void *data, uint32_t length)
{
	memcpy((void *)(request->address + request->readable), data, length);
	request->readable += length;
}

static void put_big_endian(struct request *request, uint64_t value, uint32_t length)
{
	value = __builtin_bswap64(value << (64 - 8 * length));
	put(request, &value, length);
}

static void ask_drive(struct dice *dice, struct request *request)
{
	uint32_t type =
		ONE_OF(dice, VIRTIO_BLK_T_IN, VIRTIO_BLK_T_OUT, VIRTIO_BLK_T_FLUSH,
		       VIRTIO_BLK_T_GET_ID, VIRTIO_BLK_T_DISCARD, VIRTIO_BLK_T_WRITE_ZEROES);
	uint32_t length = (uint32_t)(mostly(dice, below(dice, 32) * 512) % (128 * KIB));
	struct virtio_blk_outhdr header = { mostly(dice, type), 0, mostly(dice, below(dice, 130)) };
	struct virtio_blk_discard_write_zeroes range = { header.sector, mostly(dice, length / 512),
							 mostly(dice, below(dice, 2)) };

	put(request, &header, sizeof(header));
	request->writable = 1;
	if (type == VIRTIO_BLK_T_DISCARD || type == VIRTIO_BLK_T_WRITE_ZEROES)
		put(request, &range, sizeof(range));
	else if (type == VIRTIO_BLK_T_OUT)
		request->readable += length;
	else
		request->writable += length;
}

static void put_arp_request(struct dice *dice, struct request *request, uint32_t address)
{
	put_big_endian(request, 0x0806, 2);
	put_big_endian(request, mostly(dice, 0x0001080006040001), 8);
	put_big_endian(request, 0x020000000002, 6);
	put_big_endian(request, TAP_ADDRESS + 1, 4);
	put_big_endian(request, 0, 6);
	put_big_endian(request, address, 4);
}

/* Its payload is whatever lies in the arena. */
static void put_tcp_segment(struct dice *dice, struct request *request, uint32_t address)
{
	uint32_t payload = ONE_OF(dice, 0, some_length(dice));

	put_big_endian(request, 0x0800, 2);
	put_big_endian(request, mostly(dice, 0x45000000 + 40 + payload), 4);
	put_big_endian(request, mostly(dice, 0x40060000), 8);
	put_big_endian(request, TAP_ADDRESS + 1, 4);
	put_big_endian(request, address, 4);
	put_big_endian(request, below(dice, 64) << 16 | 80, 4);
	put_big_endian(request, wild_number(dice), 8);
	put_big_endian(request, mostly(dice, 0x5000 | ONE_OF(dice, 0x02, 0x10, 0x11, 0x04)), 2);
	put_big_endian(request, roll(dice), 6);
	request->readable += payload;
}

static void send_frame(struct dice *dice, struct request *request)
{
	uint8_t header[NET_HEADER_SIZE] = { 0 };
	uint32_t address = ONE_OF(dice, TAP_ADDRESS, SERVICE_ADDRESS);

	if (one_in(dice, 4))
		ARRAY_FOR_EACH(byte, header)
			*byte = (uint8_t)ONE_OF(dice, 0, 1, wild_number(dice));
	put(request, header, sizeof(header));
	put_big_endian(request, UINT64_MAX, 6);
	put_big_endian(request, 0x020000000002, 6);
	while (one_in(dice, 16))
		put_big_endian(request, 0x81000000, 4);
	if (one_in(dice, 2))
		put_arp_request(dice, request, address);
	else
		put_tcp_segment(dice, request, address);
}

static void send_packet(struct dice *dice, struct request *request)
{
	/* The host's own ports count up from this one. */
	static uint32_t host_port = BIT(30);
	uint16_t op = ONE_OF(dice, VIRTIO_VSOCK_OP_REQUEST, VIRTIO_VSOCK_OP_RW, VIRTIO_VSOCK_OP_RW,
			     below(dice, 8));
	uint32_t length = op == VIRTIO_VSOCK_OP_RW ? some_length(dice) : 0;
	struct virtio_vsock_hdr header = {
		.src_cid = mostly(dice, GUEST_CID),
		.dst_cid = mostly(dice, HOST_CID),
		.src_port = mostly(dice, 1 + below(dice, 2)),
		.dst_port = mostly(dice, one_in(dice, 4) ? host_port + below(dice, 16) : 1),
		.len = one_in(dice, 4) ? mostly(dice, length) : length,
		.type = mostly(dice, VIRTIO_VSOCK_TYPE_STREAM),
		.op = mostly(dice, op),
		.flags = mostly(dice, below(dice, 4)),
		.buf_alloc = mostly(dice, 64 * KIB),
		.fwd_cnt = mostly(dice, 0),
	};

	put(request, &header, sizeof(header));
	request->readable += length;
}

/* The same words serve as page numbers, statistics and the ids of runs. */
static void ask_balloon(struct dice *dice, struct request *request)
{
	uint32_t first = (uint32_t)((arena() + ARENA_DATA) / (4 * KIB));
	uint32_t page = first + (uint32_t)below(dice, ARENA_SIZE / (4 * KIB));

	for (uint64_t count = ONE_OF(dice, 0, 1, below(dice, 40), below(dice, 1100) / 8); count;
	     count--) {
		uint32_t word = ONE_OF(dice, page++, page++, below(dice, 6), roll(dice) | BIT(31));

		put(request, &word, sizeof(word));
	}
	request->writable = (uint32_t)below(dice, 16) * 4 * KIB;
}

struct request make_request(struct dice *dice, uint32_t device_id, unsigned int queue)
{
	struct request request = { buffer_address(dice, device_id, REQUEST_SIZE_MAX) };

	if (device_id == VIRTIO_ID_BLOCK) {
		ask_drive(dice, &request);
	} else if (device_id == VIRTIO_ID_BALLOON) {
		ask_balloon(dice, &request);
	} else if (device_id == VIRTIO_ID_NET && queue == 1) {
		send_frame(dice, &request);
	} else if (device_id == VIRTIO_ID_VSOCK && queue == 1) {
		send_packet(dice, &request);
	} else {
		request.writable = some_length(dice) + (one_in(dice, 32) ? 0 : 64);
		request.waits_for_host = device_id != VIRTIO_ID_RNG;
	}
	return request;
}
