#include "guest/trace/trace.h"

#include <endian.h>
#include <string.h>

#include "guest/trace/collector.h"

/* What may wait for a host that is slow. Beyond it, reports are only counted. */
#define QUEUE_MAX (4 * MIB)
#define SETTLE_RETRY_MS 2
#define SETTLE_TRIES_MAX 250

/* A restore ends the stream. What happens until the host is back waits in the kernel. */
static struct {
	struct collector collector;
	struct loop *loop;
	int fd;
	struct channel channel;
	uint32_t reports;	  /* made so far, whether they were sent or not */
	uint32_t settled_reports; /* a host settles before it saves, so a clone starts from here */
	bool has_gap;

	uint32_t settle_tag;
	unsigned int settle_tries;
	struct timer settle_retry;
} state = { .fd = -1 };

static bool has_room(void)
{
	return state.channel.out.length < QUEUE_MAX;
}

static void tell_gap(void)
{
	if (!state.has_gap || !has_room())
		return;
	channel_send_words(&state.channel, AGENT_TRACE_COUNT, state.reports);
	state.has_gap = false;
}

static void lost(uint32_t count)
{
	state.reports += count;
	state.has_gap = true;
}

/* Whether the report is to be sent. */
static bool begin_report(void)
{
	tell_gap();
	state.has_gap |= !has_room();
	state.reports++;
	return has_room();
}

static void forked(const struct fork_event *fork)
{
	struct {
		uint32_t words[2];
		char name[sizeof(fork->name)];
	} payload = { { htole32(fork->pid), htole32(fork->parent) } };

	memcpy(payload.name, fork->name, sizeof(payload.name));
	if (begin_report())
		channel_send(&state.channel, AGENT_TRACE_FORK, &payload, sizeof(payload));
}

static void send_text(const struct buf *text)
{
	for (size_t done = 0; done < text->length; done += FRAME_PAYLOAD_MAX)
		channel_send(&state.channel, AGENT_TRACE_TEXT, text->data + done,
			     MIN(text->length - done, FRAME_PAYLOAD_MAX));
}

static void executed(const struct exec_event *event)
{
	AUTO_BUF struct buf text = { 0 };

	buf_append(&text, event->program.data, event->program.length);
	buf_append(&text, "", 1);
	buf_append(&text, event->directory.data, event->directory.length);
	buf_append(&text, event->arguments.data, event->arguments.length);
	if (text.failed) {
		lost(1);
	} else if (begin_report()) {
		send_text(&text);
		channel_send_words(&state.channel, AGENT_TRACE_EXEC, event->pid, event->parent,
				   event->uid);
	}
}

static const struct collector_handlers handlers = { forked, executed, lost, tell_gap };

static void hang_up(void)
{
	if (state.fd < 0)
		return;
	collector_hold(&state.collector);
	timer_stop(&state.settle_retry);
	channel_stop(&state.channel);
	close_fd(&state.fd);
}

/* The kernel hands records over in a thread of its own, which may not have run yet. */
static void settle(struct timer *timer)
{
	if (!collector_catch_up(&state.collector) && state.settle_tries++ < SETTLE_TRIES_MAX) {
		timer_start(timer, state.loop, SETTLE_RETRY_MS, settle);
		return;
	}
	collector_give_up(&state.collector);
	channel_send_words(&state.channel, AGENT_TRACE_COUNT, state.reports, state.settle_tag);
	state.settled_reports = state.reports;
	state.has_gap = false;
}

static void begin_settling(const struct frame *frame)
{
	state.settle_tag = frame_word(frame, 0);
	state.settle_tries = 0;
	settle(&state.settle_retry);
}

static void channel_progressed(struct channel *channel)
{
	struct frame frame;

	for (; channel_peek(channel, &frame); channel_take(channel))
		if (frame.type == AGENT_TRACE_SETTLE)
			begin_settling(&frame);
	if (channel->in_ended || channel->out_ended)
		hang_up();
	else
		tell_gap();
}

static int take_stream(struct request *request, struct error *err)
{
	AUTO_CLOSE int fd = request_take_stream(request, err);

	if (fd < 0)
		return -1;
	if (channel_start(&state.channel, request->loop, fd, channel_progressed) < 0)
		return error_errno(err, "cannot watch the connection");
	state.fd = take_fd(&fd);
	state.loop = request->loop;
	channel_send_words(&state.channel, AGENT_STARTED, state.settled_reports);
	state.has_gap = true;
	begin_settling(request->frame);
	return 0;
}

void trace_prepare(struct loop *loop)
{
	struct error ignored;

	if (collector_start(&state.collector, loop, &handlers, &ignored) == 0)
		collector_hold(&state.collector);
}

int trace_serve(struct request *request, struct error *err)
{
	if (request->frame->length != FRAME_WORD)
		return error_set(err, "it takes one word");
	hang_up();
	if (!frame_word(request->frame, 0)) {
		collector_stop(&state.collector);
		return 0;
	}
	if (collector_start(&state.collector, request->loop, &handlers, err) < 0)
		return -1;
	if (take_stream(request, err) < 0) {
		collector_hold(&state.collector);
		return -1;
	}
	return 0;
}

void trace_flush(void)
{
	if (state.fd < 0)
		return;
	collector_catch_up(&state.collector);
	collector_give_up(&state.collector);
	tell_gap();
	channel_flush(&state.channel);
}
