/*
 * The guest's end of a test's streams, over vsock or TCP.
 *
 *   peer listen|dial vsock|IP PORT         relays standard input and output over one connection;
 *                                          the end of each direction is passed on by itself
 *   peer listen|dial vsock|IP PORT COUNT   holds COUNT connections at once, then echoes each
 *
 * A listener says "listening" on standard error when it is.
 */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <linux/vm_sockets.h>

#include "base/cleanup.h"
#include "base/fd.h"
#include "base/text.h"

#define COUNT_MAX 1024

union address {
	struct sockaddr any;
	struct sockaddr_vm vsock;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

static bool parse_address(const char *host, uint16_t port, bool listens, union address *address)
{
	if (text_equal(host, "vsock")) {
		address->vsock = (struct sockaddr_vm){
			.svm_family = AF_VSOCK,
			.svm_cid = listens ? VMADDR_CID_ANY : VMADDR_CID_HOST,
			.svm_port = port,
		};
		return true;
	}
	if (strchr(host, ':')) {
		address->ipv6 = (struct sockaddr_in6){ AF_INET6, htons(port) };
		return inet_pton(AF_INET6, host, &address->ipv6.sin6_addr) == 1;
	}
	address->ipv4 = (struct sockaddr_in){ AF_INET, htons(port) };
	return inet_pton(AF_INET, host, &address->ipv4.sin_addr) == 1;
}

static int dial_all(const union address *address, int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		fds[i] = socket(address->any.sa_family, SOCK_STREAM, 0);
		if (fds[i] < 0 || connect(fds[i], &address->any, sizeof(*address)) < 0)
			return -1;
	}
	return 0;
}

static int accept_all(const union address *address, int *fds, size_t count)
{
	AUTO_CLOSE int listener = socket(address->any.sa_family, SOCK_STREAM, 0);

	if (listener < 0 || bind(listener, &address->any, sizeof(*address)) < 0 ||
	    listen(listener, COUNT_MAX) < 0)
		return -1;
	fputs("listening\n", stderr);
	for (size_t i = 0; i < count; i++) {
		fds[i] = accept(listener, NULL, NULL);
		if (fds[i] < 0)
			return -1;
	}
	return 0;
}

static int copy(int from, int to)
{
	static char buffer[256 * KIB];
	ssize_t length;

	while ((length = read(from, buffer, sizeof(buffer))) > 0)
		if (fd_write_all(to, buffer, length) < 0)
			return -1;
	return (int)length;
}

/* Returns in two processes: the child sends, and the parent receives and then waits for it. */
static int relay(int fd)
{
	pid_t sender = fork();
	int status;

	if (sender == 0) {
		close(STDOUT_FILENO);
		return copy(STDIN_FILENO, fd) < 0 ? -1 : shutdown(fd, SHUT_WR);
	}
	if (sender < 0 || copy(fd, STDOUT_FILENO) < 0 || close(STDOUT_FILENO) < 0 ||
	    wait(&status) < 0)
		return -1;
	errno = ECANCELED;
	return status ? -1 : 0;
}

static int echo_each(const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (copy(fds[i], fds[i]) < 0 || close(fds[i]) < 0)
			return -1;
	return 0;
}

int main(int argc, char *argv[])
{
	static int fds[COUNT_MAX];
	static union address address;
	bool listens = argc > 1 && text_equal(argv[1], "listen");
	uint64_t port, count = 1;

	if (argc < 4 || argc > 5 || !(listens || text_equal(argv[1], "dial")) ||
	    !text_to_u64(argv[3], UINT16_MAX, &port) ||
	    !parse_address(argv[2], (uint16_t)port, listens, &address) ||
	    (argc == 5 && !text_to_u64(argv[4], COUNT_MAX, &count))) {
		fputs("usage: peer listen|dial vsock|IP PORT [COUNT]\n", stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 2 * COUNT_MAX, 2 * COUNT_MAX }) < 0 ||
	    (listens ? accept_all : dial_all)(&address, fds, count) < 0 ||
	    (argc == 5 ? echo_each(fds, count) : relay(fds[0])) < 0) {
		perror("peer");
		return 1;
	}
	return 0;
}
