/* What the server of a mount may do. Its root is the mounted directory. */
#include <stdio.h>

#include "jailer/seccomp/rule.h"

#define MKNOD(type) ALLOW(mknodat, FILES, ARG_MASKED(2, S_IFMT | SET_ID_MODES, type))

RULES(process) = {
	ALLOW(brk, FILES),	  MMAP(MAP_PRIVATE, FILES),	MMAP(MAP_DROPPABLE, FILES),
	ALLOW(mremap, FILES),	  ALLOW(munmap, FILES),		ALLOW(clock_gettime, FILES),
	ALLOW(getrandom, FILES),  ALLOW(rt_sigprocmask, FILES), /* around getrandom(), from
								   glibc 2.41 */
	ALLOW(exit_group, FILES),
};

RULES(streams) = {
	ALLOW(accept4, FILES),
	ALLOW(read, FILES),
	ALLOW(write, FILES),
	ALLOW(close, FILES),
};

/* A filter cannot read openat2's mode. The mount is the boundary, and these are a second line. */
RULES(names) = {
	ALLOW(openat2, FILES),
	ALLOW(openat, FILES, ARG_LACKS(3, SET_ID_MODES)),
	ALLOW(mkdirat, FILES, ARG_LACKS(2, SET_ID_MODES)),
	MKNOD(S_IFREG),
	MKNOD(S_IFIFO),
	MKNOD(S_IFSOCK),
	ALLOW(symlinkat, FILES),
	ALLOW(linkat, FILES),
	ALLOW(unlinkat, FILES),
	ALLOW(renameat, FILES),
	ALLOW(renameat2, FILES, ARG_LACKS(4, RENAME_WHITEOUT)),
};

RULES(attributes) = {
	ALLOW(fstat, FILES),	  ALLOW(newfstatat, FILES),
	ALLOW(fstatfs, FILES),	  ALLOW(faccessat, FILES),
	ALLOW(faccessat2, FILES), ALLOW(fchmodat, FILES, ARG_LACKS(2, SET_ID_MODES)),
	ALLOW(utimensat, FILES),  ALLOW(statx, FILES),
};

RULES(contents) = {
	ALLOW(pread64, FILES),	 ALLOW(pwritev2, FILES),   ALLOW(lseek, FILES),
	ALLOW(ftruncate, FILES), ALLOW(fallocate, FILES),  ALLOW(fsync, FILES),
	ALLOW(fdatasync, FILES), ALLOW(getdents64, FILES), ALLOW(readlinkat, FILES),
};
