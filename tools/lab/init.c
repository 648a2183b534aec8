/* The lab's first process. When it exits, the kernel panics and QEMU ends. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "tools/lab/system.h"

static int open_port(struct error *err)
{
	for (int i = 0; i < 1000; i++, usleep(10000)) {
		int fd = open("/dev/vport0p1", O_RDWR | O_CLOEXEC);

		if (fd >= 0)
			return fd;
	}
	return error_errno(err, "cannot open the port to the host");
}

static int serve(int port, struct error *err)
{
	static char request[1 << 20], frame[4 + 32768];
	static char *argv[4096], *envp[4096];
	size_t argc = 0, envc = 0;
	uint32_t length;
	int out[2], errors[2], status;

	if (fd_read_all(port, &length, 4) != 4 || fd_read_all(port, request, length) != length ||
	    pipe2(out, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0 || chdir(request) < 0)
		return error_errno(err, "cannot take the command");
	for (char *s = request + strlen(request) + 1; s < request + length; s += strlen(s) + 1)
		*(*s == 'a' ? &argv[argc++] : &envp[envc++]) = s + 1;

	pid_t pid = fork();

	if (pid == 0) {
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
		dup2(out[1], 1);
		dup2(errors[1], 2);
		environ = envp;
		execvp(argv[0], argv);
		perror(argv[0]);
		_exit(127);
	}
	close(out[1]);
	close(errors[1]);

	struct pollfd fds[] = { { out[0], POLLIN }, { errors[0], POLLIN } };

	while (poll(fds, 2, 100) >= 0) {
		bool busy = false;

		for (int i = 0; i < 2; i++) {
			ssize_t n = fds[i].revents ? read(fds[i].fd, frame + 4, 32768) : -1;

			if (n == 0)
				fds[i].fd = -1;
			if (n <= 0)
				continue;
			busy = true;
			length = n << 8 | (i + 1);
			memcpy(frame, &length, 4);
			if (fd_write_all(port, frame, n + 4) < 0)
				return error_errno(err, "cannot write");
		}
		if (!busy && waitpid(pid, &status, WNOHANG) == pid)
			break;
	}
	sync();
	length = (WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)) << 8;
	if (fd_write_all(port, &length, 4) < 0)
		return error_errno(err, "cannot write");
	for (;;)
		wait(NULL), sleep(1);
}

int main(void)
{
	struct error err;
	int port;

	if (system_set_up(&err) == 0 && (port = open_port(&err)) >= 0)
		serve(port, &err);
	fprintf(stderr, "lab-init: %s\n", err.message);
	return 1;
}
