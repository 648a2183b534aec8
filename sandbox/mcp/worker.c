#include "sandbox/mcp/worker.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/formats/json_text.h"
#include "sandbox/mcp/rpc.h"

#define READ_CHUNK (64 * KIB)

/* The child's descriptors. */
enum {
	REPORT_FD = STDERR_FILENO + 1,
	KEPT_FD,
	FD_COUNT
};

struct pipe_ends {
	int reader, writer;
};

static void close_ends(struct pipe_ends *ends)
{
	close_fd(&ends->reader);
	close_fd(&ends->writer);
}

static int open_ends(struct pipe_ends *ends)
{
	int fds[2];

	if (pipe2(fds, O_CLOEXEC) < 0)
		return -1;
	*ends = (struct pipe_ends){ fds[0], fds[1] };
	return fd_set_nonblocking(ends->reader);
}

/* Makes each descriptor that of its index, and closes all others. */
static int renumber(int fds[FD_COUNT])
{
	for (int i = 0; i < FD_COUNT; i++)
		fds[i] = fcntl(fds[i], F_DUPFD, FD_COUNT);
	for (int i = 0; i < FD_COUNT; i++)
		if (dup3(fds[i], i, i > STDERR_FILENO ? O_CLOEXEC : 0) < 0)
			return -1;
	return close_range(FD_COUNT, ~0U, 0);
}

/* In a session of its own, it lives to clear up when a client kills the server's whole group. */
static _Noreturn void become_worker(struct worker *worker, pid_t server, int out, int err,
				    int report)
{
	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	int fds[] = { nothing, out, err, report, worker->kept_fd ? *worker->kept_fd : nothing };

	signal(WORKER_END_SIGNAL, SIG_DFL);
	worker_set_killable(false);
	prctl(PR_SET_NAME, "hutch-mcp-call");
	if (renumber(fds) < 0 || setsid() < 0 || prctl(PR_SET_PDEATHSIG, WORKER_END_SIGNAL) < 0)
		_exit(EXIT_FAILURE);
	if (getppid() != server)
		raise(WORKER_END_SIGNAL);
	if (worker->kept_fd)
		*worker->kept_fd = KEPT_FD;
	worker->main(worker);
	_exit(EXIT_SUCCESS);
}

void worker_set_killable(bool is_killable)
{
	sigset_t end;

	sigemptyset(&end);
	sigaddset(&end, WORKER_END_SIGNAL);
	sigprocmask(is_killable ? SIG_UNBLOCK : SIG_BLOCK, &end, NULL);
}

void worker_report(json_t *report)
{
	AUTO_BUF struct buf line = { 0 };

	rpc_write(&line, report);
	(void)!fd_write_all(REPORT_FD, line.data, line.length);
}

static void stop_and_close(struct watch *watch)
{
	int fd = watch->fd;

	if (!watch->loop)
		return;
	watch_stop(watch);
	close(fd);
}

/* False if there was nothing to read. */
static bool read_output(struct worker_output *output)
{
	uint8_t data[READ_CHUNK];
	ssize_t count = output->watch.loop ? read(output->watch.fd, data, sizeof(data)) : 0;

	if (count > 0)
		capture_add(&output->capture, data, (size_t)count);
	else if (count == 0 || errno != EAGAIN)
		stop_and_close(&output->watch);
	return count > 0;
}

static void output_ready(struct watch *watch, uint32_t events)
{
	read_output(container_of(watch, struct worker_output, watch));
}

static void drop_outputs(struct worker *worker)
{
	stop_and_close(&worker->out.watch);
	stop_and_close(&worker->err.watch);
	buf_free(&worker->out.capture.kept);
	buf_free(&worker->err.capture.kept);
	buf_free(&worker->report);
}

static void take_report(struct worker *worker)
{
	json_auto_t *report = json_text_parse(worker->report.data, worker->report.length, 0, NULL);

	while (read_output(&worker->out) || read_output(&worker->err))
		continue;
	if (report)
		worker->reported(worker, report);
	drop_outputs(worker);
}

static void channel_ready(struct watch *watch, uint32_t events)
{
	struct worker *worker = container_of(watch, struct worker, channel);
	char data[4 * KIB];
	ssize_t count = read(watch->fd, data, sizeof(data));

	if (count > 0) {
		buf_append(&worker->report, data, (size_t)count);
		if (data[count - 1] == '\n')
			take_report(worker);
	} else if (count == 0 || errno != EAGAIN) {
		stop_and_close(watch);
		drop_outputs(worker);
		waitpid(worker->pid, NULL, 0);
		worker->ended(worker);
	}
}

static int watch_pipe(struct watch *watch, struct loop *loop, struct pipe_ends *ends,
		      watch_handler *handler)
{
	if (open_ends(ends) < 0 || watch_start(watch, loop, ends->reader, EPOLLIN, handler) < 0)
		return -1;
	take_fd(&ends->reader);
	return 0;
}

int worker_start(struct worker *worker, struct loop *loop, struct error *err)
{
	CLEANUP(close_ends) struct pipe_ends out = { -1, -1 };
	CLEANUP(close_ends) struct pipe_ends errors = { -1, -1 };
	CLEANUP(close_ends) struct pipe_ends report = { -1, -1 };
	pid_t server = getpid();

	worker->pid = -1;
	if (watch_pipe(&worker->out.watch, loop, &out, output_ready) == 0 &&
	    watch_pipe(&worker->err.watch, loop, &errors, output_ready) == 0 &&
	    watch_pipe(&worker->channel, loop, &report, channel_ready) == 0)
		worker->pid = fork();
	if (worker->pid == 0)
		become_worker(worker, server, out.writer, errors.writer, report.writer);
	if (worker->pid > 0)
		return 0;
	error_format(err, ERROR_WITH_ERRNO, "cannot start a process for the call");
	stop_and_close(&worker->channel);
	drop_outputs(worker);
	return -1;
}

void worker_ask_to_end(const struct worker *worker)
{
	kill(worker->pid, WORKER_END_SIGNAL);
}
