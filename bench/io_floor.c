/*
 * The floor under the loads of tests/bare/load: only the system calls that move their data, one
 * buffer to a call, with no guest. It takes the guest's commands, and answers in nanoseconds.
 *
 *	io-floor disk FILE | tap NAME
 */
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/text.h"
#include "devices/tap.h"
#include "tests/bare/load/data.h"

#define COUNT_MAX BIT(20)
#define MEMORY_SIZE (8 * MIB)

struct packet {
	struct virtio_net_hdr_mrg_rxbuf virtio;
	struct frame_head head;
	uint8_t payload[FRAME_STRIDE];
} PACKED;

/* The Nth operation's start, and then how long it took. */
static uint64_t times[COUNT_MAX];
/* By the commands before this one. */
static uint64_t operations_done;

static uint64_t now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* COUNT DEPTH SIZE PIECE RANDOM */
static void load_disk(int fd, bool writes, const uint64_t *arguments)
{
	static _Alignas(PAGE_SIZE) uint8_t memory[MEMORY_SIZE];
	uint64_t depth = arguments[1], size = arguments[2], disk_size = lseek(fd, 0, SEEK_END);

	if (!depth || !size || size > MEMORY_SIZE / depth || size > disk_size)
		errx(2, "the load has the wrong shape");
	for (uint64_t i = 0; i < arguments[0]; i++) {
		uint64_t at =
			disk_place(operations_done + i, disk_size / size, arguments[4]) * size;
		uint8_t *data = memory + i % depth * size;
		uint64_t begun = now();

		if (writes)
			stamp(data, at, size);
		if ((writes ? pwrite(fd, data, size, (off_t)at) :
			      pread(fd, data, size, (off_t)at)) != (ssize_t)size)
			err(1, "cannot use the disk");
		times[i] = now() - begun;
	}
}

/* COUNT DEPTH SIZE ANSWER */
static void load_tap(int fd, const uint64_t *arguments)
{
	static struct packet out, in;
	uint64_t count = arguments[0], size = MIN(arguments[2], FRAME_STRIDE);

	out.virtio.hdr = frame_offloads(size);
	out.head = frame_head(size);
	for (uint64_t sent = 0, answered = 0; answered < count;) {
		for (; sent < MIN(count, answered + arguments[1]); sent++) {
			stamp(out.payload, (operations_done + sent) * FRAME_STRIDE, size);
			times[sent] = now();
			if (write(fd, &out, offsetof(struct packet, payload) + size) < 0)
				err(1, "cannot send");
		}
		poll(&(struct pollfd){ fd, POLLIN }, 1, -1);
		while (read(fd, &in, sizeof(in)) > 0) {
			if (in.head.ethernet.h_proto != out.head.ethernet.h_proto)
				continue;
			times[answered] = now() - times[answered];
			answered++;
		}
	}
}

/* By bisection, as sorting would take a good part of the time that is being measured. */
static uint64_t p99_of(uint64_t count)
{
	uint64_t p99 = 0, rank = div_round_up(count * 99, 100);

	for (uint64_t bit = BIT(31); bit; bit >>= 1) {
		uint64_t below = 0;

		for (uint64_t i = 0; i < count; i++)
			below += times[i] < (p99 | bit);
		p99 |= below < rank ? bit : 0;
	}
	return p99;
}

static void run(int fd, char *line)
{
	const char *name = strsep(&line, " ");
	uint64_t arguments[5] = { 0 }, begun = now();

	ARRAY_FOR_EACH(argument, arguments)
		if (line && !text_to_u64(strsep(&line, " \n"), COUNT_MAX, argument) && line)
			errx(2, "a number is wrong");
	if (text_equal(name, "load-net"))
		load_tap(fd, arguments);
	else
		load_disk(fd, text_equal(name, "load-write"), arguments);
	operations_done += arguments[0];

	uint64_t end = now();

	printf("%s: %ju %ju %ju\n", name, (uintmax_t)(end - begun), (uintmax_t)p99_of(arguments[0]),
	       (uintmax_t)end);
}

static int open_tap(const char *name)
{
	struct error error;
	int fd = tap_open(name, &error);

	if (fd < 0 || tap_set_offloads(fd, name, TUN_F_CSUM | TUN_F_TSO4, &error) < 0)
		errx(1, "%s", error.message);
	return fd;
}

int main(int argc, char **argv)
{
	char line[128];

	if (argc != 3)
		errx(2, "wrong arguments");

	int fd = text_equal(argv[1], "tap") ? open_tap(argv[2]) : open(argv[2], O_RDWR);

	if (fd < 0)
		err(1, "cannot open %s", argv[2]);
	setlinebuf(stdout);
	puts("shell:");
	while (fgets(line, sizeof(line), stdin))
		run(fd, line);
}
