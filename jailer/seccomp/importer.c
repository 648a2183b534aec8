/* What hutch-import may do: compute, and use the descriptors that it has. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "jailer/seccomp/rule.h"

#define BOTH (LAYOUT | IMPORTER)

RULES(process) = {
	ALLOW(brk, BOTH),
	MMAP(MAP_PRIVATE, BOTH),
	ALLOW(mremap, BOTH),
	ALLOW(munmap, BOTH),
	ALLOW(futex, BOTH, ARG_IS(1, FUTEX_WAKE_PRIVATE)), /* in pthread_once() */
	ALLOW(uname, BOTH),
	ALLOW(exit_group, BOTH),
};

RULES(descriptors) = {
	ALLOW(pread64, BOTH),
	ALLOW(write, BOTH),
	ALLOW(close, BOTH),
};

RULES(layout) = {
	ALLOW(newfstatat, LAYOUT),
	ALLOW(faccessat, LAYOUT),
	ALLOW(faccessat2, LAYOUT),
	ALLOW(openat, LAYOUT, ARG_LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC)),
	ALLOW(prctl, LAYOUT, ARG_IS(0, PR_SET_NO_NEW_PRIVS)),
	ALLOW(seccomp, LAYOUT, ARG_IS(0, SECCOMP_SET_MODE_FILTER), ARG_IS(1, 0)),
	/* For a name that is not ASCII, iconv_open() looks for modules, and does without. */
	FAIL(openat, IMPORTER, ENOENT),
};
