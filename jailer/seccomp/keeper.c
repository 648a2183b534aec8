/*
 * What a keeper may do: use the store, and Unix sockets. It starts and signals no process, and
 * makes no symbolic link, which would lead its starter or a command out of the store.
 */
#include <fcntl.h>
#include <stdio.h>

#include "jailer/seccomp/rule.h"

RULES(process) = {
	/* Memory */
	ALLOW(brk, KEEPER),
	MMAP(MAP_PRIVATE, KEEPER),
	MMAP(MAP_DROPPABLE, KEEPER),
	ALLOW(mremap, KEEPER),
	ALLOW(munmap, KEEPER),
	ALLOW(sysinfo, KEEPER), /* in qsort() */
	/* Time and signals */
	ALLOW(clock_gettime, KEEPER),
	ALLOW(setitimer, KEEPER),
	ALLOW(signalfd4, KEEPER),
	ALLOW(rt_sigprocmask, KEEPER),
	/* Itself and its children */
	ALLOW(geteuid, KEEPER),
	ALLOW(getegid, KEEPER),
	ALLOW(getrandom, KEEPER),
	ALLOW(wait4, KEEPER),
	ALLOW(waitid, KEEPER),
	ALLOW(exit_group, KEEPER),
};

RULES(streams) = {
	ALLOW(read, KEEPER),
	ALLOW(write, KEEPER),
	ALLOW(splice, KEEPER),
	ALLOW(pipe2, KEEPER),
	ALLOW(close, KEEPER),
	FCNTL(F_GETFL, KEEPER),
	FCNTL(F_SETFL, KEEPER, ARG_LACKS(2, O_ASYNC)),
	FCNTL(F_SETFD, KEEPER),
	FCNTL(F_SETPIPE_SZ, KEEPER),
	ALLOW(epoll_create1, KEEPER),
	ALLOW(epoll_ctl, KEEPER),
	ALLOW(ppoll, KEEPER),
};

RULES(sockets) = {
	SOCKET(AF_UNIX, SOCK_STREAM, 0, KEEPER),
	ALLOW(socketpair, KEEPER, ARG_IS(0, AF_UNIX), ARG_IS(1, SOCK_STREAM | SOCK_CLOEXEC)),
	ALLOW(bind, KEEPER),
	ALLOW(listen, KEEPER),
	ALLOW(accept4, KEEPER),
	ALLOW(connect, KEEPER),
	ALLOW(shutdown, KEEPER),
	ALLOW(sendto, KEEPER),
	ALLOW(sendmsg, KEEPER),
	ALLOW(recvmsg, KEEPER),
	SETSOCKOPT(SOL_SOCKET, SO_LINGER, KEEPER),
};

RULES(names) = {
	ALLOW(openat, KEEPER, ARG_LACKS(3, SET_ID_MODES)),
	ALLOW(getdents64, KEEPER),
	ALLOW(linkat, KEEPER),
	ALLOW(readlinkat, KEEPER),
	ALLOW(unlinkat, KEEPER),
	ALLOW(renameat, KEEPER),
	ALLOW(renameat2, KEEPER, ARG_LACKS(4, RENAME_WHITEOUT)),
};

RULES(attributes) = {
	ALLOW(fstat, KEEPER),
	ALLOW(newfstatat, KEEPER),
	ALLOW(statx, KEEPER),
	ALLOW(fchmod, KEEPER, ARG_LACKS(1, SET_ID_MODES)),
	ALLOW(fchmodat, KEEPER, ARG_LACKS(2, SET_ID_MODES)),
	ALLOW(fchownat, KEEPER),
	ALLOW(utimensat, KEEPER),
	ALLOW(flock, KEEPER),
	FCNTL(F_OFD_SETLK, KEEPER),
};

RULES(contents) = {
	ALLOW(pread64, KEEPER),	  ALLOW(pwritev, KEEPER),   ALLOW(sendfile, KEEPER),
	ALLOW(lseek, KEEPER),	  ALLOW(ftruncate, KEEPER), ALLOW(fsync, KEEPER),
	ALLOW(fdatasync, KEEPER),
};
