/* What the two files of the balloon share. All of it belongs to the device's thread. */
#pragma once

#include <linux/virtio_balloon.h>

#include "devices/balloon.h"

struct free_page_metrics {
	metric count;
	metric freed;
	metric fails;
};

struct balloon {
	struct virtio_dev dev;
	struct virtio_balloon_config space;
	struct balloon_report report;
	bool has_driver;

	/* The host asks for statistics by returning the buffer in which the last ones came. */
	uint16_t stats_interval_s;
	struct timer stats_timer;
	bool holds_stats_buffer;
	uint16_t stats_head;
	bool stats_are_old; /* the next buffer is the one that a snapshot put back */

	uint32_t last_run_id;
	bool run_ends_itself;

	struct {
		metric inflate_count;
		metric deflate_count;
		metric stats_updates_count;
		metric stats_update_fails;
		struct free_page_metrics hints;
		struct free_page_metrics reports;
	} metrics;
};

static inline struct balloon *balloon_of(struct virtio_dev *dev)
{
	return container_of(dev, struct balloon, dev);
}

/* Whether a command of hinting is the id of a run. */
static inline bool balloon_is_run(uint32_t command)
{
	return command > VIRTIO_BALLOON_CMD_ID_DONE;
}

void balloon_command_hinting(struct balloon *balloon, uint32_t command);
/* Asks the guest for statistics now, and again after each interval. */
void balloon_poll_stats(struct timer *timer);
