/* What the gateway may do: use TCP and UDP, and read the one file in its root. */
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/mman.h>

#include "jailer/seccomp/rule.h"

#define SOCKET(family, type)                      \
	ALLOW(socket, GATEWAY, ARG_IS(0, family), \
	      ARG_MASKED(1, ~(SOCK_CLOEXEC | SOCK_NONBLOCK), type))

RULES(process) = {
	ALLOW(brk, GATEWAY),
	ALLOW(mmap, GATEWAY, ARG_LACKS(2, PROT_EXEC)),
	ALLOW(mremap, GATEWAY),
	ALLOW(munmap, GATEWAY),
	ALLOW(madvise, GATEWAY, ARG_IS(2, MADV_DONTNEED)),
	ALLOW(clock_gettime, GATEWAY),
	ALLOW(gettimeofday, GATEWAY),
	ALLOW(getrandom, GATEWAY),
	ALLOW(restart_syscall, GATEWAY),
	ALLOW(exit_group, GATEWAY),
};

RULES(streams) = {
	ALLOW(read, GATEWAY),
	ALLOW(write, GATEWAY),
	ALLOW(writev, GATEWAY),
	ALLOW(splice, GATEWAY),
	ALLOW(pipe2, GATEWAY),
	ALLOW(close, GATEWAY),
	ALLOW(fcntl, GATEWAY, ARG_IS(1, F_GETFL)),
	ALLOW(fcntl, GATEWAY, ARG_IS(1, F_SETFL), ARG_LACKS(2, O_ASYNC)),
	ALLOW(fcntl, GATEWAY, ARG_IS(1, F_SETFD)),
	ALLOW(fcntl, GATEWAY, ARG_IS(1, F_SETPIPE_SZ)),
	ALLOW(epoll_ctl, GATEWAY),
	ALLOW(epoll_pwait, GATEWAY),
};

/* No Unix socket: the abstract ones belong to the host's network namespace, which this shares. */
RULES(sockets) = {
	SOCKET(AF_INET, SOCK_STREAM),
	SOCKET(AF_INET, SOCK_DGRAM),
	SOCKET(AF_INET6, SOCK_STREAM),
	SOCKET(AF_INET6, SOCK_DGRAM),
	ALLOW(accept4, GATEWAY),
	ALLOW(connect, GATEWAY),
	ALLOW(shutdown, GATEWAY),
	ALLOW(sendto, GATEWAY),
	ALLOW(recvfrom, GATEWAY),
	ALLOW(getsockname, GATEWAY),
	ALLOW(getsockopt, GATEWAY, ARG_IS(1, SOL_SOCKET), ARG_IS(2, SO_ERROR)),
	ALLOW(setsockopt, GATEWAY, ARG_IS(1, SOL_SOCKET), ARG_IS(2, SO_KEEPALIVE)),
	ALLOW(setsockopt, GATEWAY, ARG_IS(1, SOL_SOCKET), ARG_IS(2, SO_LINGER)),
	ALLOW(setsockopt, GATEWAY, ARG_IS(1, SOL_SOCKET), ARG_IS(2, SO_SNDBUF)),
	ALLOW(setsockopt, GATEWAY, ARG_IS(1, IPPROTO_TCP)),
	/* Later versions of the resolver's library turn IPV6_V6ONLY off. */
	ALLOW(setsockopt, GATEWAY, ARG_IS(1, IPPROTO_IPV6), ARG_IS(2, IPV6_V6ONLY)),
};

RULES(hosts_file) = {
	ALLOW(openat, GATEWAY, ARG_LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC)),
	ALLOW(fstat, GATEWAY),
	ALLOW(newfstatat, GATEWAY),
	ALLOW(lseek, GATEWAY),
};
