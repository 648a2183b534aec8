#include "tests/fuzz/canary.h"

#include <limits.h>

#include "tests/fuzz/fuzz.h"

static int inotify_fd;
static struct canary {
	int watch;
	const char *path;
} canaries[8];
static size_t count;

/* It is kept, since closing one takes milliseconds. */
__attribute__((constructor)) static void open_inotify(void)
{
	inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

void canary_watch(const char *path, uint32_t events)
{
	int watch = inotify_add_watch(inotify_fd, path, events);

	ck_assert_msg(watch >= 0 && count < ARRAY_SIZE(canaries), "%s: %s", path, strerror(errno));
	canaries[count++] = (struct canary){ watch, path };
}

void canary_check(void)
{
	_Alignas(struct inotify_event) char events[sizeof(struct inotify_event) + NAME_MAX + 1];
	const struct inotify_event *first = (const void *)events;
	bool is_quiet = read(inotify_fd, events, sizeof(events)) < 0;

	for (; count; count--) {
		const struct canary *canary = &canaries[count - 1];

		ck_assert_msg(is_quiet || first->wd != canary->watch, "event %#x on %s %s",
			      first->mask, canary->path, first->len ? first->name : "");
		inotify_rm_watch(inotify_fd, canary->watch);
	}
	while (read(inotify_fd, events, sizeof(events)) > 0)
		;
}
