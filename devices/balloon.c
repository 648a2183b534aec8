/*
 * Section 5.5 of the virtio 1.2 specification. The guest gives up pages in three ways: as many as
 * the host asks for (inflation), all that are free when the host asks (hinting), and whatever falls
 * free (reporting). In each the page is dropped and nothing is recorded: the guest takes a page
 * back by touching it, and may assume nothing of what it holds.
 */
#include <endian.h>

#include "devices/balloon_device.h"

/* These bound the work of one request. Linux sends 256 pages, or one of each statistic. */
#define REQUEST_PAGES_MAX 1024
#define REQUEST_STATS_MAX 256

#define QUEUE_STATS 2 /* if there is one; it is the first of the optional queues */

static void drop_pages(struct balloon *balloon, uint64_t first, uint64_t end)
{
	const struct guest_mem *mem = balloon->dev.mem;
	uint64_t length = (end - first) * BALLOON_PAGE_SIZE;
	const void *host = guest_mem_readable(mem, first * BALLOON_PAGE_SIZE, length);

	if (length && (!host || guest_mem_drop(mem, host, length) < 0))
		log_warn("balloon: cannot free pages %#jx to %#jx", (uintmax_t)first,
			 (uintmax_t)end - 1);
}

/* Neighbours are dropped together, which saves calls and makes up the host's larger pages. */
static void inflate(struct balloon *balloon, struct virtq_request *req)
{
	uint64_t first = 0, end = 0;
	uint32_t number;

	metric_count(&balloon->metrics.inflate_count);
	if (req->readable.left > REQUEST_PAGES_MAX * sizeof(number)) {
		virtio_fail(&balloon->dev, "a request lists over %d pages", REQUEST_PAGES_MAX);
		return;
	}
	while (iov_read(&req->readable, &number, sizeof(number))) {
		uint64_t page = le32toh(number);

		if (page == end) {
			end++;
		} else if (page + 1 == first) {
			first--;
		} else {
			drop_pages(balloon, first, end);
			first = page;
			end = page + 1;
		}
	}
	drop_pages(balloon, first, end);
}

static void deflate(struct balloon *balloon, struct virtq_request *req)
{
	metric_count(&balloon->metrics.deflate_count);
}

static void drop_buffers(struct balloon *balloon, struct iov_cursor buffers,
			 struct free_page_metrics *metrics)
{
	struct iovec ranges[VIRTQ_SIZE_MAX];
	size_t count = iov_export(buffers, ranges, ARRAY_SIZE(ranges));

	for (const struct iovec *range = ranges; range < ranges + count; range++) {
		int64_t freed = guest_mem_drop(balloon->dev.mem, range->iov_base, range->iov_len);

		metric_count(&metrics->count);
		if (freed < 0)
			metric_count(&metrics->fails);
		else
			metric_add(&metrics->freed, (uint64_t)freed);
	}
}

static void take_report(struct balloon *balloon, struct virtq_request *req)
{
	drop_buffers(balloon, req->writable, &balloon->metrics.reports);
}

void balloon_command_hinting(struct balloon *balloon, uint32_t command)
{
	balloon->report.host_command = command;
	virtio_set_config(&balloon->dev, balloon->space.free_page_hint_cmd_id, htole32(command));
	virtio_config_changed(&balloon->dev);
}

static bool is_in_current_run(const struct balloon_report *report)
{
	return balloon_is_run(report->host_command) && report->has_guest_command &&
	       report->guest_command == report->host_command;
}

/* The guest may be using a page again once its run is over, so a late hint must not be taken. */
static void take_hint(struct balloon *balloon, struct virtq_request *req)
{
	struct balloon_report *report = &balloon->report;
	uint32_t command;

	if (iov_read(&req->readable, &command, sizeof(command))) {
		bool finishes = is_in_current_run(report) && !balloon_is_run(le32toh(command));

		report->has_guest_command = true;
		report->guest_command = le32toh(command);
		if (finishes && balloon->run_ends_itself)
			balloon_command_hinting(balloon, VIRTIO_BALLOON_CMD_ID_DONE);
	}
	if (is_in_current_run(report))
		drop_buffers(balloon, req->writable, &balloon->metrics.hints);
}

static void read_stats(struct balloon *balloon, struct iov_cursor in)
{
	struct virtio_balloon_stat stat;

	metric_count(&balloon->metrics.stats_updates_count);
	for (int i = 0; i < REQUEST_STATS_MAX && iov_read(&in, &stat, sizeof(stat)); i++) {
		uint16_t tag = le16toh(stat.tag);

		if (tag >= BALLOON_STAT_COUNT) {
			metric_count(&balloon->metrics.stats_update_fails);
			continue;
		}
		balloon->report.stats[tag] = le64toh(stat.val);
		balloon->report.known_stats |= BIT(tag);
	}
}

static void return_stats_buffer(struct balloon *balloon)
{
	if (balloon->holds_stats_buffer)
		virtq_push(&balloon->dev.queues[QUEUE_STATS], balloon->stats_head, 0);
	balloon->holds_stats_buffer = false;
}

void balloon_poll_stats(struct timer *timer)
{
	struct balloon *balloon = container_of(timer, struct balloon, stats_timer);

	return_stats_buffer(balloon);
	virtq_flush(&balloon->dev.queues[QUEUE_STATS]);
	timer_start(timer, balloon->dev.loop, balloon->stats_interval_s * UINT64_C(1000),
		    balloon_poll_stats);
}

static void take_stats(struct balloon *balloon, struct virtq_request *req)
{
	return_stats_buffer(balloon);
	if (!balloon->stats_are_old)
		read_stats(balloon, req->readable);
	balloon->stats_are_old = false;
	balloon->holds_stats_buffer = true;
	balloon->stats_head = req->head;
}

typedef void request_handler(struct balloon *balloon, struct virtq_request *req);

/* In the order of their queues. One whose feature was not negotiated takes no number. */
static const struct queue_role {
	request_handler *handle;
	uint64_t feature;
} roles[] = {
	{ inflate },
	{ deflate },
	{ take_stats, BIT(VIRTIO_BALLOON_F_STATS_VQ) },
	{ take_hint, BIT(VIRTIO_BALLOON_F_FREE_PAGE_HINT) },
	{ take_report, BIT(VIRTIO_BALLOON_F_REPORTING) },
};

static request_handler *find_handler(const struct virtio_dev *dev, ptrdiff_t queue)
{
	ARRAY_FOR_EACH(role, roles)
		if ((dev->features & role->feature) == role->feature && queue-- == 0)
			return role->handle;
	return NULL;
}

static void balloon_notify(struct virtio_dev *dev, struct virtq *q)
{
	request_handler *handle = find_handler(dev, q - dev->queues);
	struct virtq_request req;

	while (handle && virtq_pop(q, &req)) {
		handle(balloon_of(dev), &req);
		if (handle != take_stats)
			virtq_push(q, req.head, 0);
	}
	virtq_flush(q);
}

static int balloon_activate(struct virtio_dev *dev, struct error *err)
{
	struct balloon *balloon = balloon_of(dev);

	balloon->has_driver = true;
	if (virtio_has(dev, VIRTIO_BALLOON_F_STATS_VQ))
		balloon_poll_stats(&balloon->stats_timer);
	return 0;
}

static void balloon_write_config(struct virtio_dev *dev, uint64_t offset, uint32_t value)
{
	struct balloon *balloon = balloon_of(dev);

	if (offset != offsetof(struct virtio_balloon_config, actual))
		return;
	balloon->report.actual_pages = value;
	balloon->space.actual = htole32(value);
}

static void balloon_drain(struct virtio_dev *dev)
{
	struct balloon *balloon = balloon_of(dev);

	if (!balloon->holds_stats_buffer)
		return;
	virtq_unpop(&dev->queues[QUEUE_STATS], 1);
	balloon->holds_stats_buffer = false;
	balloon->stats_are_old = true;
}

/* Hinting is done to make a snapshot small, and the guest that goes on wants its pages back. */
static void balloon_resumed(struct virtio_dev *dev)
{
	if (dev->offered_features & BIT(VIRTIO_BALLOON_F_FREE_PAGE_HINT))
		balloon_command_hinting(balloon_of(dev), VIRTIO_BALLOON_CMD_ID_DONE);
}

static void balloon_reset(struct virtio_dev *dev)
{
	struct balloon *balloon = balloon_of(dev);

	timer_stop(&balloon->stats_timer);
	balloon->has_driver = false;
	balloon->holds_stats_buffer = false;
	balloon->stats_are_old = false;
	balloon->report = (struct balloon_report){ 0 };
	balloon->space = (struct virtio_balloon_config){ .num_pages = balloon->space.num_pages };
}

static void balloon_destroy(struct virtio_dev *dev)
{
	free(balloon_of(dev));
}

static const struct state_field balloon_state[] = {
	STATE_UINT(1, struct balloon, report.actual_pages),
	STATE_UINT(2, struct balloon, report.known_stats),
	STATE_BLOB(3, struct balloon, report.stats),
	STATE_UINT(4, struct balloon, report.host_command),
	STATE_BOOL(5, struct balloon, report.has_guest_command),
	STATE_UINT(6, struct balloon, report.guest_command),
	STATE_UINT(7, struct balloon, last_run_id),
	STATE_BOOL(8, struct balloon, run_ends_itself),
	STATE_END,
};

static int balloon_loaded(struct virtio_dev *dev, struct error *err)
{
	struct balloon *balloon = balloon_of(dev);

	balloon->space.actual = htole32(balloon->report.actual_pages);
	balloon->space.free_page_hint_cmd_id = htole32(balloon->report.host_command);
	return 0;
}

static const struct virtio_ops balloon_ops = {
	.type = VIRTIO_ID_BALLOON,
	.blocks = true, /* dropping a page waits for a Uffd page server to take note */
	.activate = balloon_activate,
	.notify = balloon_notify,
	.write_config = balloon_write_config,
	.drain = balloon_drain,
	.resumed = balloon_resumed,
	.reset = balloon_reset,
	.destroy = balloon_destroy,
	.state = balloon_state,
	.loaded = balloon_loaded,
};

const struct metric_field balloon_metrics[] = {
	METRIC_COUNTER(struct balloon, dev.metrics.activate_fails),
	METRIC_COUNTER(struct balloon, metrics.inflate_count),
	METRIC_COUNTER(struct balloon, metrics.stats_updates_count),
	METRIC_COUNTER(struct balloon, metrics.stats_update_fails),
	METRIC_COUNTER(struct balloon, metrics.deflate_count),
	METRIC_COUNTER(struct balloon, dev.metrics.event_fails),
	METRIC_COUNTER_AS("free_page_report_count", struct balloon, metrics.reports.count),
	METRIC_COUNTER_AS("free_page_report_freed", struct balloon, metrics.reports.freed),
	METRIC_COUNTER_AS("free_page_report_fails", struct balloon, metrics.reports.fails),
	METRIC_COUNTER_AS("free_page_hint_count", struct balloon, metrics.hints.count),
	METRIC_COUNTER_AS("free_page_hint_freed", struct balloon, metrics.hints.freed),
	METRIC_COUNTER_AS("free_page_hint_fails", struct balloon, metrics.hints.fails),
	METRIC_END,
};

struct virtio_dev *balloon_open(const struct balloon_config *config, struct error *err)
{
	struct balloon *balloon = calloc(1, sizeof(*balloon));
	bool has_stats = config->stats_interval_s;

	if (!balloon) {
		error_errno(err, "cannot allocate the balloon");
		return NULL;
	}
	virtio_init(&balloon->dev, &balloon_ops,
		    QUEUE_STATS + has_stats + config->hinting + config->reporting, "balloon");
	balloon->dev.offered_features |=
		(has_stats ? BIT(VIRTIO_BALLOON_F_STATS_VQ) : 0) |
		(config->deflate_on_oom ? BIT(VIRTIO_BALLOON_F_DEFLATE_ON_OOM) : 0) |
		(config->hinting ? BIT(VIRTIO_BALLOON_F_FREE_PAGE_HINT) : 0) |
		(config->reporting ? BIT(VIRTIO_BALLOON_F_REPORTING) : 0);
	balloon->dev.config = &balloon->space;
	balloon->dev.config_size = sizeof(balloon->space);
	balloon->space.num_pages = htole32(config->amount_mib * BALLOON_PAGES_PER_MIB);
	balloon->stats_interval_s = config->stats_interval_s;
	return &balloon->dev;
}
