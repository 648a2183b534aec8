/* virtio-balloon: the guest gives up pages, and the host takes their memory back. */
#pragma once

#include "devices/virtio.h"

/* The unit of the protocol, whatever the host's or the guest's own page size. */
#define BALLOON_PAGE_SIZE UINT64_C(4096)
#define BALLOON_PAGES_PER_MIB (MIB / BALLOON_PAGE_SIZE)
#define BALLOON_STAT_COUNT 16

struct balloon_config {
	uint32_t amount_mib; /* no more than the machine has */
	bool deflate_on_oom;
	uint16_t stats_interval_s; /* 0 for no statistics */
	bool hinting;
	bool reporting;
};

/* What the guest has said, none of which need be true. */
struct balloon_report {
	uint32_t actual_pages;
	uint16_t known_stats; /* a bit for each tag */
	uint64_t stats[BALLOON_STAT_COUNT];
	/* A command is 0 for stop, 1 for done, or the id of a run of hinting. */
	uint32_t host_command;
	bool has_guest_command;
	uint32_t guest_command;
};

extern const struct metric_field balloon_metrics[];

/* Returns NULL after a failure. */
MUST_CHECK struct virtio_dev *balloon_open(const struct balloon_config *config, struct error *err);

/* The rest are for any thread, once the device is attached. Those that can fail need a driver. */

MUST_CHECK int balloon_resize(struct virtio_dev *dev, uint32_t amount_mib, struct error *err);
/* Neither the old interval nor the new one is 0. Asks the guest for statistics at once. */
void balloon_set_stats_interval(struct virtio_dev *dev, uint16_t interval_s);
/*
 * The guest holds on to what it has hinted until the run is ended: by itself, or by the next call.
 */
MUST_CHECK int balloon_start_hinting(struct virtio_dev *dev, bool ends_itself, struct error *err);
MUST_CHECK int balloon_end_hinting(struct virtio_dev *dev, struct error *err);
struct balloon_report balloon_report(struct virtio_dev *dev);
