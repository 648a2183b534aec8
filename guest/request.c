#include "guest/request.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"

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

	buf_append_le(&frame, err ? AGENT_FAILED : AGENT_EXITED, FRAME_WORD);
	buf_append_le(&frame, FRAME_WORD + length, FRAME_WORD);
	buf_append_le(&frame, err ? AGENT_FAILURE_OTHER : 0, FRAME_WORD);
	if (err)
		buf_append(&frame, err->message, length);
	/* A host that has left needs no answer. */
	if (fd_write_all(fd, frame.data, frame.length) < 0)
		return;
}
