#include "guest/wall_clock.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define LEAP_MIN_NS ((int64_t)(50 * NS_PER_MS))

/* As clock_getres(2) has it, for dynamic clocks. */
static clockid_t clock_of(int fd)
{
	return (clockid_t)(~(unsigned int)fd << 3 | 3);
}

/* The vCPU may lose its processor between two readings, so there are only bounds. */
static bool measure_lead(const struct wall_clock *clock, int64_t *least_ns, int64_t *most_ns)
{
	uint64_t before_ns = clock_ns(CLOCK_MONOTONIC);
	struct timespec host;

	if (clock->host_fd < 0 || clock_gettime(clock_of(clock->host_fd), &host) < 0)
		return false;

	uint64_t host_ns = (uint64_t)host.tv_sec * NS_PER_S + (uint64_t)host.tv_nsec;

	*least_ns = (int64_t)(host_ns - clock_ns(CLOCK_MONOTONIC));
	*most_ns = (int64_t)(host_ns - before_ns);
	return true;
}

void wall_clock_catch_up(struct wall_clock *clock)
{
	int64_t least_ns, most_ns;
	struct timespec host;

	if (!measure_lead(clock, &least_ns, &most_ns))
		return;
	if (least_ns - LEAP_MIN_NS < clock->lead_ns)
		clock->lead_ns = MIN(clock->lead_ns, most_ns);
	else if (clock_gettime(clock_of(clock->host_fd), &host) == 0 &&
		 clock_settime(CLOCK_REALTIME, &host) == 0)
		clock->lead_ns = most_ns;
}

/* A line in its log is the only way in which Linux tells of a new VMGenID. Any line will do. */
static void on_kernel_message(struct watch *watch, uint32_t events)
{
	lseek(watch->fd, 0, SEEK_END);
	wall_clock_catch_up(container_of(watch, struct wall_clock, kernel_log));
}

void wall_clock_start(struct wall_clock *clock, struct loop *loop)
{
	AUTO_CLOSE int log_fd = open("/dev/kmsg", O_RDONLY | O_CLOEXEC);

	clock->host_fd = open("/dev/ptp0", O_RDONLY | O_CLOEXEC);
	clock->lead_ns = INT64_MAX;
	wall_clock_catch_up(clock);
	if (clock->host_fd >= 0 && log_fd >= 0 &&
	    watch_start(&clock->kernel_log, loop, log_fd, EPOLLIN, on_kernel_message) == 0)
		take_fd(&log_fd);
}
