/*
 * The host's end of the freestanding guest's loads. It prints "ready", does its count of
 * operations, prints "done" if all the data that came was right, and waits to be killed.
 *
 *	far-end net TAP COUNT FRAME_SIZE ANSWER_SIZE
 *	far-end send|receive SOCKET COUNT
 */
#include <err.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "tests/bare/load/data.h"

#define OPERATION_SIZE (64 * KIB)
#define BATCH 64
/* Of the other frames, only the length and the first stamp are looked at, to save their copying. */
#define WHOLE_FRAME_INTERVAL 16

struct packet {
	struct virtio_net_hdr virtio;
	struct frame_head head;
	uint8_t payload[FRAME_STRIDE];
};

#define HEADERS_SIZE offsetof(struct packet, payload)

struct batch {
	struct mmsghdr messages[BATCH];
	struct iovec vectors[BATCH];
	struct packet packets[BATCH];
};

static void set_payload_size(struct batch *batch, unsigned int i, uint64_t size)
{
	batch->vectors[i] = (struct iovec){ &batch->packets[i], HEADERS_SIZE + size };
	batch->messages[i].msg_hdr =
		(struct msghdr){ .msg_iov = &batch->vectors[i], .msg_iovlen = 1 };
}

static int open_link(const char *name)
{
	struct sockaddr_ll address = { .sll_family = AF_PACKET,
				       .sll_protocol = __builtin_bswap16(ETH_P_IP),
				       .sll_ifindex = (int)if_nametoindex(name) };
	int fd = socket(AF_PACKET, SOCK_RAW, 0), on = 1, room = 4 * MIB;

	if (fd < 0 || !address.sll_ifindex ||
	    setsockopt(fd, SOL_PACKET, PACKET_VNET_HDR, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof(room)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "cannot open %s", name);
	return fd;
}

/* Returns how many came. `first` is the number of the first. */
static unsigned int receive_frames(int fd, uint64_t first, uint64_t size)
{
	static struct batch batch;

	for (unsigned int i = 0; i < BATCH; i++)
		set_payload_size(&batch, i,
				 (first + i) % WHOLE_FRAME_INTERVAL ? sizeof(struct stamp) : size);

	int count = recvmmsg(fd, batch.messages, BATCH, MSG_WAITFORONE | MSG_TRUNC, NULL);

	if (count < 0)
		err(1, "cannot receive");
	for (int i = 0; i < count; i++)
		if (batch.messages[i].msg_len != HEADERS_SIZE + size ||
		    !is_stamped(batch.packets[i].payload, (first + i) * FRAME_STRIDE,
				batch.vectors[i].iov_len - HEADERS_SIZE))
			errx(1, "frame %ju is wrong", (uintmax_t)(first + i));
	return count;
}

static void send_frames(int fd, uint64_t first, uint64_t size, unsigned int count)
{
	static struct batch batch;

	for (unsigned int i = 0; i < count; i++) {
		batch.packets[i].virtio = frame_offloads(size);
		batch.packets[i].head = frame_head(size);
		stamp(batch.packets[i].payload, (first + i) * FRAME_STRIDE, size);
		set_payload_size(&batch, i, size);
	}
	if (sendmmsg(fd, batch.messages, count, 0) != (int)count)
		err(1, "cannot send");
}

static void answer_frames(const char *tap, uint64_t count, uint64_t size, uint64_t answer_size)
{
	int fd = open_link(tap);

	puts("ready");
	for (uint64_t done = 0, more; done < count; done += more) {
		more = receive_frames(fd, done, size);
		send_frames(fd, done, answer_size, more);
	}
}

static int accept_guest(const char *path)
{
	struct pollfd listener = { .fd = unix_listen(path), .events = POLLIN };

	if (listener.fd < 0)
		err(1, "cannot listen on %s", path);
	puts("ready");

	int fd = poll(&listener, 1, -1) < 0 ? -1 : accept(listener.fd, NULL, NULL);

	if (fd < 0)
		err(1, "cannot accept the guest");
	return fd;
}

static void move_stream(int fd, uint64_t count, bool sends)
{
	static uint8_t data[OPERATION_SIZE];

	for (uint64_t position = 0; count--; position += sizeof(data)) {
		if (sends)
			stamp(data, position, sizeof(data));
		if (sends ? fd_write_all(fd, data, sizeof(data)) < 0 :
			    fd_read_all(fd, data, sizeof(data)) != sizeof(data))
			errx(1, "the stream ends at %ju", (uintmax_t)position);
		if (!is_stamped(data, position, sizeof(data)))
			errx(1, "the stream is wrong after %ju", (uintmax_t)position);
	}
}

static uint64_t number(const char *text, uint64_t limit)
{
	uint64_t value;

	if (!text_to_u64(text, limit, &value))
		errx(2, "%s is not a number up to %ju", text, (uintmax_t)limit);
	return value;
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc == 6 && text_equal(argv[1], "net"))
		answer_frames(argv[2], number(argv[3], UINT32_MAX), number(argv[4], FRAME_STRIDE),
			      number(argv[5], FRAME_STRIDE));
	else if (argc == 4)
		move_stream(accept_guest(argv[2]), number(argv[3], UINT32_MAX),
			    text_equal(argv[1], "send"));
	else
		errx(2, "wrong arguments");
	puts("done");
	pause();
}
