#include "devices/vsock_packet.h"

#include <assert.h>
#include <endian.h>
#include <sys/socket.h>

#include "devices/virtio.h"

#define HOST_CID 2
#define HEADER_SIZE sizeof(struct virtio_vsock_hdr)

static __le64 guest_cid(const struct virtio_dev *dev)
{
	return ((const struct virtio_vsock_config *)dev->config)->guest_cid;
}

bool vsock_packet_parse(struct virtio_dev *dev, struct iov_cursor *buffers,
			struct vsock_packet *packet)
{
	struct virtio_vsock_hdr header;

	if (!iov_read(buffers, &header, sizeof(header)) || le32toh(header.len) > buffers->left) {
		virtio_fail(dev, "a packet is longer than its buffers");
		return false;
	}
	buffers->left = le32toh(header.len);
	*packet = (struct vsock_packet){
		.ports = { .host = le32toh(header.dst_port), .guest = le32toh(header.src_port) },
		.is_stream = le16toh(header.type) == VIRTIO_VSOCK_TYPE_STREAM,
		.op = le16toh(header.op),
		.flags = le32toh(header.flags),
		.window = le32toh(header.buf_alloc),
		.forwarded = le32toh(header.fwd_cnt),
	};
	return header.src_cid == guest_cid(dev) && le64toh(header.dst_cid) == HOST_CID;
}

/* Completes the oldest buffer, in which the payload is already. */
static void send_header(struct virtq_stock *rx, const struct vsock_packet *packet, uint32_t length)
{
	struct iov_cursor buffer = virtq_stock_cursor(rx);
	struct virtio_vsock_hdr header = {
		.src_cid = htole64(HOST_CID),
		.dst_cid = guest_cid(rx->q->dev),
		.src_port = htole32(packet->ports.host),
		.dst_port = htole32(packet->ports.guest),
		.len = htole32(length),
		.type = htole16(VIRTIO_VSOCK_TYPE_STREAM),
		.op = htole16(packet->op),
		.flags = htole32(packet->flags),
		.buf_alloc = htole32(packet->window),
		.fwd_cnt = htole32(packet->forwarded),
	};
	bool fits = iov_write(&buffer, &header, sizeof(header));

	assert(fits);
	virtq_stock_push(rx, HEADER_SIZE + length);
}

void vsock_packet_send(struct virtq_stock *rx, const struct vsock_packet *packet)
{
	send_header(rx, packet, 0);
}

/* Lists up to `limit` bytes of the stock, leaving room for a header in each buffer. */
static size_t list_payloads(const struct virtq_stock *rx, size_t limit, struct iovec *vec)
{
	struct iov_cursor buffers = virtq_stock_cursor(rx);
	size_t count = 0;

	for (unsigned int i = 0; i < rx->count && limit; i++) {
		iov_skip(&buffers, HEADER_SIZE);

		size_t room = virtq_stock_length(rx, i) - HEADER_SIZE;
		struct iov_cursor payload = iov_take(&buffers, MIN(room, limit));

		limit -= payload.left;
		count += iov_export(payload, vec + count, VIRTQ_SIZE_MAX - count);
	}
	return count;
}

ssize_t vsock_packet_send_from(struct virtq_stock *rx, const struct vsock_packet *packet, int fd,
			       size_t limit)
{
	struct iovec vec[VIRTQ_SIZE_MAX];
	struct msghdr message = {
		.msg_iov = vec,
		.msg_iovlen = list_payloads(rx, MIN(limit, VSOCK_PAYLOAD_MAX), vec),
	};
	ssize_t received = recvmsg(fd, &message, 0);

	for (ssize_t left = received; left > 0;) {
		uint32_t length = MIN((size_t)left, virtq_stock_length(rx, 0) - HEADER_SIZE);

		send_header(rx, packet, length);
		left -= length;
	}
	return received;
}
