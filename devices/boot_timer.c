#include "devices/boot_timer.h"

#include "base/clock.h"
#include "base/log.h"

#define BOOT_COMPLETE 123

static void boot_timer_write(struct io_device *io, uint64_t offset, unsigned int size,
			     uint64_t value)
{
	struct boot_timer *timer = container_of(io, struct boot_timer, io);

	if (offset != 0 || size != 1 || value != BOOT_COMPLETE)
		return;

	uintmax_t wall_ns = clock_ns(CLOCK_MONOTONIC) - timer->start_ns;
	uintmax_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - timer->start_cpu_ns;

	log_info("Guest-boot-time = %6ju us %ju ms, %6ju CPU us %ju CPU ms", wall_ns / NS_PER_US,
		 wall_ns / NS_PER_MS, cpu_ns / NS_PER_US, cpu_ns / NS_PER_MS);
}

void boot_timer_init(struct boot_timer *timer)
{
	*timer = (struct boot_timer){
		.io = { .write = boot_timer_write },
		.start_ns = clock_ns(CLOCK_MONOTONIC),
		.start_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID),
	};
}
