#include "guest/request.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/fd.h"

#define WORKER_FD 3

int request_take_stream(struct request *request, struct error *err)
{
	const struct buf *unsent = &request->channel->out;
	AUTO_CLOSE int fd = fcntl(request->channel->watch.fd, F_DUPFD_CLOEXEC, 0);

	if (fd < 0 || fd_write_all(fd, unsent->data, unsent->length) < 0 ||
	    fcntl(fd, F_SETFL, 0) < 0)
		return error_errno(err, "cannot take over the connection");
	request->stream_taken = true;
	return take_fd(&fd);
}

void request_answer(int fd, const struct error *err)
{
	size_t length = err ? strlen(err->message) : 0;
	AUTO_BUF struct buf frame = { 0 };

	frame_begin(&frame, err ? AGENT_FAILED : AGENT_EXITED, FRAME_WORD + length);
	buf_append_le(&frame, err ? AGENT_FAILURE_OTHER : 0, FRAME_WORD);
	if (err)
		buf_append(&frame, err->message, length);
	/* A host that has left needs no answer. */
	if (fd_write_all(fd, frame.data, frame.length) < 0)
		return;
}

static int do_work(request_worker *work, const struct frame *frame, struct error *err)
{
	struct error ignored;
	struct wire wire;

	if (wire_open(&wire, WORKER_FD, 0, err) < 0)
		return -1;
	channel_send_words(&wire.channel, AGENT_STARTED, (uint32_t)getpid());

	int result = work(&wire, frame, err);

	/* The last frame must not land in the middle of another. */
	if (wire_flush(&wire, result < 0 ? &ignored : err) < 0)
		result = -1;
	wire_close(&wire);
	return result;
}

static _Noreturn void become_worker(int fd, request_worker *work, const struct frame *frame)
{
	static uint8_t unwanted[64 * KIB];
	struct error err;
	sigset_t blocked;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGXFSZ);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	dup2(fd, WORKER_FD);
	closefrom(WORKER_FD + 1);

	int result = do_work(work, frame, &err);

	fcntl(WORKER_FD, F_SETFL, 0);
	request_answer(WORKER_FD, result < 0 ? &err : NULL);
	/* Closing with input unread would reset the connection, and the answer might be lost. */
	while (read(WORKER_FD, unwanted, sizeof(unwanted)) > 0)
		continue;
	_exit(EXIT_SUCCESS);
}

int request_fork(struct request *request, request_worker *work, struct error *err)
{
	AUTO_CLOSE int fd = request_take_stream(request, err);

	if (fd < 0)
		return -1;

	pid_t pid = fork();

	if (pid == 0)
		become_worker(fd, work, request->frame);
	if (pid < 0) {
		error_format(err, ERROR_WITH_ERRNO, "cannot create a process");
		request_answer(fd, err);
	}
	return 0;
}
