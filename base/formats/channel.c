#include "base/formats/channel.h"

#include <endian.h>
#include <string.h>

#include "base/fd.h"

#define READ_SIZE (64 * KIB)

static uint32_t load_word(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return le32toh(word);
}

uint32_t frame_word(const struct frame *frame, size_t index)
{
	return index < frame->length / FRAME_WORD ? load_word(frame->payload + index * FRAME_WORD) :
						    0;
}

uint32_t frame_stated_length(const uint8_t *bytes, size_t length)
{
	return length < FRAME_HEADER_SIZE ? 0 : load_word(bytes + FRAME_WORD);
}

bool frame_parse(struct frame *frame, const uint8_t *bytes, size_t length)
{
	uint32_t stated = frame_stated_length(bytes, length);

	if (stated > FRAME_PAYLOAD_MAX || length < FRAME_HEADER_SIZE + stated)
		return false;
	*frame = (struct frame){ load_word(bytes), stated, bytes + FRAME_HEADER_SIZE };
	return true;
}

void frame_begin(struct buf *out, uint32_t type, size_t length)
{
	buf_append_le(out, type, FRAME_WORD);
	buf_append_le(out, length, FRAME_WORD);
}

bool channel_peek(const struct channel *channel, struct frame *frame)
{
	size_t left = channel->in.length - channel->in_taken;

	return left && frame_parse(frame, channel->in.data + channel->in_taken, left);
}

static void choose_events(struct channel *channel)
{
	size_t left = channel->in.length - channel->in_taken;
	struct frame frame;

	if (left &&
	    frame_stated_length(channel->in.data + channel->in_taken, left) > FRAME_PAYLOAD_MAX)
		channel->garbled = channel->in_ended = true;

	bool hungry = !channel->in_ended && !channel_peek(channel, &frame);
	bool loaded = channel->out.length || channel->out.failed;

	watch_set(&channel->watch, (hungry ? EPOLLIN : 0) | (loaded ? EPOLLOUT : 0));
}

void channel_take(struct channel *channel)
{
	struct frame frame;

	if (channel_peek(channel, &frame))
		channel->in_taken += FRAME_HEADER_SIZE + frame.length;
	choose_events(channel);
}

static bool is_fatal(ssize_t result)
{
	return result < 0 && errno != EAGAIN && errno != EINTR;
}

static void receive(struct channel *channel)
{
	buf_consume(&channel->in, channel->in_taken);
	channel->in_taken = 0;

	void *room = buf_reserve(&channel->in, READ_SIZE);
	ssize_t count = room ? read(channel->watch.fd, room, READ_SIZE) : 0;

	if (count > 0)
		channel->in.length += (size_t)count;
	else if (count == 0 || is_fatal(count))
		channel->in_ended = true;
}

static void transmit(struct channel *channel)
{
	struct buf *out = &channel->out;

	if (out->failed) {
		channel->in_ended = channel->out_ended = true;
	} else {
		ssize_t count = write(channel->watch.fd, out->data, out->length);

		channel->out_ended = is_fatal(count);
		if (count > 0)
			buf_consume(out, (size_t)count);
	}
	if (channel->out_ended)
		buf_free(out);
}

static void move_bytes(struct watch *watch, uint32_t events)
{
	struct channel *channel = container_of(watch, struct channel, watch);

	if ((watch->events & EPOLLOUT) && (events & ~EPOLLIN))
		transmit(channel);
	if ((watch->events & EPOLLIN) && (events & ~EPOLLOUT))
		receive(channel);
	choose_events(channel);
	channel->handler(channel);
}

void channel_flush(struct channel *channel)
{
	/* The watch is left as it is, so that the handler still hears of this. */
	if (channel->out.length)
		transmit(channel);
}

int channel_start(struct channel *channel, struct loop *loop, int fd, channel_handler *handler)
{
	*channel = (struct channel){ .handler = handler };
	if (fd_set_nonblocking(fd) < 0)
		return -1;
	return watch_start(&channel->watch, loop, fd, EPOLLIN, move_bytes);
}

void channel_stop(struct channel *channel)
{
	watch_stop(&channel->watch);
	buf_free(&channel->in);
	buf_free(&channel->out);
	channel->in_taken = 0;
	channel->in_ended = channel->out_ended = true;
}

void channel_send(struct channel *channel, uint32_t type, const void *payload, size_t length)
{
	if (channel->out_ended)
		return;
	frame_begin(&channel->out, type, length);
	buf_append(&channel->out, payload, length);
	choose_events(channel);
}

void channel_send_array(struct channel *channel, uint32_t type, const uint32_t *words, size_t count)
{
	if (channel->out_ended)
		return;
	frame_begin(&channel->out, type, count * FRAME_WORD);
	for (size_t i = 0; i < count; i++)
		buf_append_le(&channel->out, words[i], FRAME_WORD);
	choose_events(channel);
}
