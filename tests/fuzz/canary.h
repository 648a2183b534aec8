/* Files that a target must leave alone. The kernel tells of whatever is done to them. */
#pragma once

#include <sys/inotify.h>

#define CANARY_CHANGED \
	(IN_ATTRIB | IN_CREATE | IN_DELETE | IN_DELETE_SELF | IN_MODIFY | IN_MOVE | IN_MOVE_SELF)
#define CANARY_TOUCHED (CANARY_CHANGED | IN_ACCESS)

/* Once every file is in place. Watching a folder covers the files that are directly in it. */
void canary_watch(const char *path, uint32_t events);
void canary_check(void);
