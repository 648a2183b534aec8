/* What the gateway may do: use TCP and UDP, and read the one file in its root. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "jailer/seccomp/rule.h"

RULES(process) = {
	ALLOW(brk, GATEWAY),
	MMAP(MAP_PRIVATE, GATEWAY),
	MMAP(MAP_DROPPABLE, GATEWAY),
	ALLOW(mremap, GATEWAY),
	ALLOW(munmap, GATEWAY),
	ALLOW(clock_gettime, GATEWAY),
	ALLOW(gettimeofday, GATEWAY),
	ALLOW(getrandom, GATEWAY),
	ALLOW(rt_sigprocmask, GATEWAY), /* around getrandom(), from glibc 2.41 */
	ALLOW(sysinfo, GATEWAY),	/* in qsort() */
	ALLOW(exit_group, GATEWAY),
};

RULES(streams) = {
	ALLOW(read, GATEWAY),	   ALLOW(write, GATEWAY),
	ALLOW(writev, GATEWAY),	   ALLOW(splice, GATEWAY),
	ALLOW(pipe2, GATEWAY),	   ALLOW(close, GATEWAY),
	FCNTL(F_GETFL, GATEWAY),   FCNTL(F_SETFL, GATEWAY, ARG_LACKS(2, O_ASYNC)),
	FCNTL(F_SETFD, GATEWAY),   FCNTL(F_SETPIPE_SZ, GATEWAY),
	ALLOW(epoll_ctl, GATEWAY),
};

/* No Unix socket: the abstract ones belong to the host's network namespace, which this shares. */
RULES(sockets) = {
	SOCKET(AF_INET, SOCK_STREAM, 0, GATEWAY),
	SOCKET(AF_INET, SOCK_DGRAM, 0, GATEWAY),
	SOCKET(AF_INET6, SOCK_STREAM, 0, GATEWAY),
	SOCKET(AF_INET6, SOCK_DGRAM, 0, GATEWAY),
	/* The resolver sorts its answers by the routes to them. */
	SOCKET(AF_INET, SOCK_DGRAM, IPPROTO_UDP, GATEWAY),
	SOCKET(AF_INET6, SOCK_DGRAM, IPPROTO_UDP, GATEWAY),
	ALLOW(accept4, GATEWAY),
	ALLOW(connect, GATEWAY),
	ALLOW(shutdown, GATEWAY),
	ALLOW(sendto, GATEWAY),
	ALLOW(recvfrom, GATEWAY),
	ALLOW(getsockname, GATEWAY),
	ALLOW(getsockopt, GATEWAY, ARG_IS(1, SOL_SOCKET), ARG_IS(2, SO_ERROR)),
	SETSOCKOPT(SOL_SOCKET, SO_KEEPALIVE, GATEWAY),
	SETSOCKOPT(SOL_SOCKET, SO_LINGER, GATEWAY),
	SETSOCKOPT(SOL_SOCKET, SO_SNDBUF, GATEWAY),
	SETSOCKOPT(IPPROTO_TCP, TCP_NODELAY, GATEWAY),
	/* For later versions of the resolver's library. */
	SETSOCKOPT(IPPROTO_TCP, TCP_FASTOPEN_CONNECT, GATEWAY),
	SETSOCKOPT(IPPROTO_IPV6, IPV6_V6ONLY, GATEWAY),
};

RULES(hosts_file) = {
	ALLOW(openat, GATEWAY, ARG_LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC)),
	ALLOW(fstat, GATEWAY),
	ALLOW(newfstatat, GATEWAY),
	ALLOW(lseek, GATEWAY),
};
