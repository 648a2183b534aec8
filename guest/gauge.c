#include "guest/gauge.h"

#include <sys/statvfs.h>

#include "guest/protocol.h"

#define DISK_CHECK_MS 500
/* A write fails when it does not fit, which is before the last block has gone. */
#define DISK_SLACK MIB

static bool disk_is_full(void)
{
	struct statvfs disk;

	return statvfs("/", &disk) == 0 && !(disk.f_flag & ST_RDONLY) && disk.f_blocks &&
	       (disk.f_bavail * disk.f_frsize < DISK_SLACK || (disk.f_files && !disk.f_favail));
}

void gauge_start(struct gauge *gauge, const struct cgroup *cgroup)
{
	*gauge = (struct gauge){ .cgroup = cgroup,
				 .oom_kills_before = cgroup_count_oom_kills(cgroup),
				 .refused_forks_before = cgroup_count_refused_forks(cgroup) };
}

static void check_disk(struct timer *timer)
{
	struct gauge *gauge = container_of(timer, struct gauge, disk_check);

	gauge->disk_filled = disk_is_full();
	if (!gauge->disk_filled)
		timer_start(timer, gauge->loop, DISK_CHECK_MS, check_disk);
}

void gauge_watch_disk(struct gauge *gauge, struct loop *loop)
{
	gauge->loop = loop;
	gauge->disk_was_full = disk_is_full();
	timer_start(&gauge->disk_check, loop, DISK_CHECK_MS, check_disk);
}

uint32_t gauge_stop(struct gauge *gauge, bool command_failed)
{
	uint32_t limits = 0;

	timer_stop(&gauge->disk_check);
	if (cgroup_count_oom_kills(gauge->cgroup) > gauge->oom_kills_before)
		limits |= AGENT_LIMIT_MEMORY;
	if (cgroup_count_refused_forks(gauge->cgroup) > gauge->refused_forks_before)
		limits |= AGENT_LIMIT_PROCESSES;
	if (gauge->loop && (gauge->disk_filled || disk_is_full()) &&
	    (command_failed || !gauge->disk_was_full))
		limits |= AGENT_LIMIT_DISK;
	return limits;
}
