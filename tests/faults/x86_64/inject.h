/* What the parts of the injector share. Each `tid` is a traced thread that is stopped. */
#pragma once

#include <limits.h>
#include <sys/types.h>
#include <sys/user.h>

#include "base/compiler.h"

/* harness/faults.py has the same numbers. */
enum fault {
	FULL_DISK = 1 << 0,
	IO_ERROR = 1 << 1,
	NO_DESCRIPTOR = 1 << 2,
	NO_MEMORY = 1 << 3,
	KILL = 1 << 4,
};

/* A call that a thread is about to make, and the set of faults that could really befall it. */
struct moment {
	const char *call;
	unsigned int faults;
	char file[NAME_MAX + 1]; /* the last part of its path, if it names one */
};

/* Makes the system calls of interest stop for the tracer, in this process and its descendants. */
MUST_CHECK int calls_watch(void);
/* Only files on `disk` count as having one that can fail. */
struct moment calls_describe(pid_t tid, const struct user_regs_struct *registers, dev_t disk);

/* Makes a thread stop as it enters malloc(), calloc() or realloc(), but not for the C library's
 * start-up. */
void allocators_watch(pid_t tid, bool is_before_main);
/* Of one that has so stopped. The second has it ask for more than there can be. */
struct moment allocators_describe(pid_t tid);
void allocators_spoil(pid_t tid, struct user_regs_struct *registers);
