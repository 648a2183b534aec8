#include "vmm/snapshot/page_server.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/unix_socket.h"
#include "vmm/machine.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

#ifndef UFFD_FEATURE_WP_ASYNC
#define UFFD_FEATURE_WP_ASYNC BIT(15) /* Linux 6.7 */
#endif

#define UFFD_FLAGS (O_CLOEXEC | O_NONBLOCK)

/* A process has one machine. Its descriptors stay open for good. */
static struct guard {
	struct thread thread;
	struct vm_host *host;
	int socket_fd;
	int pid_fd;
} guard;

/* The system call is open only to root, unless a sysctl says otherwise. A jail has the device. */
static int open_uffd(void)
{
	AUTO_CLOSE int device = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);

	if (device >= 0)
		return ioctl(device, USERFAULTFD_IOC_NEW, UFFD_FLAGS);
	return (int)syscall(SYS_userfaultfd, UFFD_FLAGS);
}

static bool register_with(int uffd, const struct guest_mem *mem, uint64_t features, uint64_t modes)
{
	struct uffdio_api api = { UFFD_API, UFFD_FEATURE_EVENT_REMOVE | features };
	struct uffdio_register all = {
		.range = { (uintptr_t)mem->host, mem->size },
		.mode = UFFDIO_REGISTER_MODE_MISSING | modes,
	};

	return ioctl(uffd, UFFDIO_API, &api) == 0 && ioctl(uffd, UFFDIO_REGISTER, &all) == 0;
}

/*
 * E2B's server installs pages write-protected, which the range has to allow. Where the host can
 * lift such protection by itself, other servers see no difference.
 */
static int register_ram(const struct guest_mem *mem, struct error *err)
{
	AUTO_CLOSE int uffd = open_uffd();

	if (uffd < 0)
		return error_errno(err, "Uffd needs access to /dev/userfaultfd, "
					"or vm.unprivileged_userfaultfd=1");
	if (register_with(uffd, mem, UFFD_FEATURE_WP_ASYNC, UFFDIO_REGISTER_MODE_WP))
		return take_fd(&uffd);
	close_fd(&uffd);
	uffd = open_uffd();
	if (uffd < 0 || !register_with(uffd, mem, 0, 0))
		return error_errno(err, "cannot register guest memory with userfaultfd");
	return take_fd(&uffd);
}

static int send_handshake(int socket_fd, int uffd, const struct ram *ram)
{
	AUTO_BUF struct buf json = { 0 };

	ram_describe(ram, &json);
	return json.failed ? -1 : unix_send_fds(socket_fd, json.data, json.length, &uffd, 1);
}

/* -1 where the host cannot say: before Linux 6.5, from within a PID namespace. */
static int open_peer_process(int socket_fd)
{
	struct ucred peer;
	int pid_fd;

	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERPIDFD, &pid_fd,
		       &(socklen_t){ sizeof(pid_fd) }) == 0)
		return pid_fd;
	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return -1;
	return (int)syscall(SYS_pidfd_open, peer.pid, 0);
}

static void wait_for(int fd, short events)
{
	while (ppoll(&(struct pollfd){ fd, events }, 1, NULL, NULL) < 1)
		;
}

/*
 * Any other thread may be stuck in a fault, which only the end of the process undoes. It takes both
 * signs of death: live servers close their end, and a daemon outlives the process that listened.
 */
static void watch_for_death(struct thread *thread)
{
	wait_for(guard.pid_fd, POLLIN);
	wait_for(guard.socket_fd, 0);
	log_error("the Uffd page server has died, so the guest's memory is lost");
	guard.host->lost();
}

static int start_guard(struct vm_host *host, int socket_fd, struct error *err)
{
	guard = (struct guard){
		.thread = { "hutch_uffd", CONFINE_DISK, host->seccomp, watch_for_death },
		.host = host,
		.socket_fd = socket_fd,
		.pid_fd = open_peer_process(socket_fd),
	};
	if (guard.pid_fd >= 0)
		return thread_start(&guard.thread, err) ?: thread_await(&guard.thread, err);
	log_warn("cannot watch the Uffd page server: if it dies, the guest will hang");
	return 0;
}

int page_server_attach(struct vm *vm, const char *path, struct error *err)
{
	AUTO_CLOSE int uffd = register_ram(&vm->ram.mem, err);

	if (uffd < 0)
		return -1;

	AUTO_CLOSE int socket_fd = unix_connect(path, SOCK_NONBLOCK);

	if (socket_fd < 0)
		return error_errno(err, "cannot connect to the page server at %s", path);
	if (start_guard(vm->host, socket_fd, err) < 0)
		return -1;
	take_fd(&socket_fd);
	if (send_handshake(guard.socket_fd, uffd, &vm->ram) < 0)
		return error_errno(err, "cannot write to the page server at %s", path);
	/* If the server held the last copy, its death would turn missing pages into zeroes. */
	take_fd(&uffd);
	vm->ram.origin = RAM_FROM_SERVER;
	return 0;
}
