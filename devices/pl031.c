/* Chapter 3 of the PL031's technical reference manual. */
#include "devices/pl031.h"

#include "base/clock.h"

enum {
	REGISTER_DATA = 0x00,
	REGISTER_MATCH = 0x04,
	REGISTER_LOAD = 0x08,
	REGISTER_CONTROL = 0x0c,
	REGISTER_INTERRUPT_MASK = 0x10,
	REGISTER_RAW_STATUS = 0x14,
	REGISTER_MASKED_STATUS = 0x18,
	REGISTER_INTERRUPT_CLEAR = 0x1c,
	REGISTER_IDS = 0xfe0,
};

#define CONTROL_STARTED 1

/* A byte in each word: which peripheral it is, and that it is a PrimeCell. */
static const uint8_t ids[] = { 0x31, 0x10, 0x14, 0x00, 0x0d, 0xf0, 0x05, 0xb1 };

const struct state_field pl031_state[] = {
	STATE_UINT(1, struct pl031, offset_s),
	STATE_UINT(2, struct pl031, loaded),
	STATE_UINT(3, struct pl031, match),
	STATE_END,
};

struct pl031_counts pl031_counts;

const struct metric_field pl031_metrics[] = {
	METRIC_COUNTER(struct pl031_counts, error_count),
	METRIC_COUNTER(struct pl031_counts, missed_read_count),
	METRIC_COUNTER(struct pl031_counts, missed_write_count),
	METRIC_END,
};

static void count_miss(metric *kind)
{
	metric_count(kind);
	metric_count(&pl031_counts.error_count);
}

static uint32_t host_time_s(void)
{
	return (uint32_t)(clock_ns(CLOCK_REALTIME) / NS_PER_S);
}

static uint64_t pl031_read(struct io_device *io, uint64_t offset, unsigned int size)
{
	struct pl031 *rtc = container_of(io, struct pl031, io);

	switch (offset) {
	case REGISTER_DATA:
		return (uint32_t)(host_time_s() + rtc->offset_s);
	case REGISTER_MATCH:
		return rtc->match;
	case REGISTER_LOAD:
		return rtc->loaded;
	case REGISTER_CONTROL:
		return CONTROL_STARTED;
	case REGISTER_INTERRUPT_MASK:
	case REGISTER_RAW_STATUS:
	case REGISTER_MASKED_STATUS:
		return 0;
	default:
		if (offset >= REGISTER_IDS)
			return ids[(offset - REGISTER_IDS) / sizeof(uint32_t)];
		count_miss(&pl031_counts.missed_read_count);
		return 0;
	}
}

static void pl031_write(struct io_device *io, uint64_t offset, unsigned int size, uint64_t value)
{
	struct pl031 *rtc = container_of(io, struct pl031, io);

	switch (offset) {
	case REGISTER_MATCH:
		rtc->match = (uint32_t)value;
		break;
	case REGISTER_LOAD:
		rtc->loaded = (uint32_t)value;
		rtc->offset_s = (uint32_t)value - host_time_s();
		break;
	case REGISTER_CONTROL:
	case REGISTER_INTERRUPT_MASK:
	case REGISTER_INTERRUPT_CLEAR:
		break;
	default:
		count_miss(&pl031_counts.missed_write_count);
	}
}

void pl031_init(struct pl031 *rtc)
{
	*rtc = (struct pl031){ .io = { pl031_read, pl031_write } };
}
