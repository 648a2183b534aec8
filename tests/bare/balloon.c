/* Commands that give memory back. The balloon must have statistics, hinting and reporting. */
#include <linux/virtio_balloon.h>

#include "tests/bare/virtio.h"

#define BATCH_PAGES 256
#define FEATURES                                                                 \
	(BIT(VIRTIO_BALLOON_F_STATS_VQ) | BIT(VIRTIO_BALLOON_F_FREE_PAGE_HINT) | \
	 BIT(VIRTIO_BALLOON_F_REPORTING))

#define FIELD(name) offsetof(struct virtio_balloon_config, name)

enum {
	INFLATE,
	DEFLATE,
	STATS,
	HINTS,
	REPORTS,
	QUEUE_COUNT
};

static struct device *balloon(void)
{
	return virtio_device_with(VIRTIO_ID_BALLOON, 0, QUEUE_COUNT, FEATURES);
}

/* Answers with the target and the actual size, in pages. */
static void show(const uint64_t *arguments)
{
	print(" %lu %lu", (uint64_t)virtio_config(balloon()->registers, FIELD(num_pages)),
	      (uint64_t)virtio_config(balloon()->registers, FIELD(actual)));
}

/* ADDRESS LENGTH, in whole mebibytes. */
static void inflate(const uint64_t *arguments)
{
	struct device *device = balloon();
	uint64_t first = arguments[0] >> VIRTIO_BALLOON_PFN_SHIFT;
	uint64_t count = arguments[1] >> VIRTIO_BALLOON_PFN_SHIFT;
	uint32_t pages[BATCH_PAGES];

	for (uint64_t done = 0; done < count; done += BATCH_PAGES) {
		for (unsigned int i = 0; i < BATCH_PAGES; i++)
			pages[i] = (uint32_t)(first + done + i);
		queue_call(&device->queues[INFLATE], &BUFFER_OUT(pages), 1);
	}
	virtio_set_config(device->registers, FIELD(actual),
			  virtio_config(device->registers, FIELD(actual)) + (uint32_t)count);
}

/* TAG VALUE. Answers when the host has asked for the next statistics. */
static void send_stat(const uint64_t *arguments)
{
	struct virtio_balloon_stat stat = { (uint16_t)arguments[0], arguments[1] };

	queue_call(&balloon()->queues[STATS], &BUFFER_OUT(stat), 1);
}

/* ADDRESS LENGTH: a whole run, with the id that the host has given. */
static void hint(const uint64_t *arguments)
{
	struct queue *queue = &balloon()->queues[HINTS];
	uint32_t command = virtio_config(balloon()->registers, FIELD(free_page_hint_cmd_id));

	queue_call(queue, &BUFFER_OUT(command), 1);
	queue_call(queue, &(struct buffer){ arguments[0], (uint32_t)arguments[1], true }, 1);
	command = VIRTIO_BALLOON_CMD_ID_STOP;
	queue_call(queue, &BUFFER_OUT(command), 1);
}

/* ADDRESS LENGTH */
static void report(const uint64_t *arguments)
{
	queue_call(&balloon()->queues[REPORTS],
		   &(struct buffer){ arguments[0], (uint32_t)arguments[1], true }, 1);
}

const struct command balloon_commands[] = {
	{ "balloon", 0, show },
	{ "balloon-hint", 2, hint },
	{ "balloon-inflate", 2, inflate },
	{ "balloon-report", 2, report },
	{ "balloon-stat", 2, send_stat },
	{ 0 },
};
