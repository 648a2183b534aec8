/*
 * Frames over a byte stream, on an event loop. A frame is a type, a length, and that many bytes of
 * payload. Those two numbers, and any in a payload, are words: 32 bits, little-endian.
 *
 * Nothing more is read while a whole frame waits to be taken, so an owner that cannot keep up
 * slows its peer down. The owner must block or ignore SIGPIPE.
 */
#pragma once

#include "base/buf.h"
#include "base/loop.h"

#define FRAME_WORD sizeof(uint32_t)
#define FRAME_HEADER_SIZE (2 * FRAME_WORD)
/* Room for the longest argument that execve() takes. */
#define FRAME_PAYLOAD_MAX (128 * KIB)

struct frame {
	uint32_t type;
	uint32_t length;
	const uint8_t *payload;
};

/* Shows the frame that these bytes start with. False, with no change, unless all of it is there. */
MUST_CHECK bool frame_parse(struct frame *frame, const uint8_t *bytes, size_t length);
/* What its header says of the payload, or 0 if the header is not all there. */
uint32_t frame_stated_length(const uint8_t *bytes, size_t length);
/* The payload's word of that index, or 0 if it has none. */
uint32_t frame_word(const struct frame *frame, size_t index);
/* Appends a header, for `length` bytes of payload to follow. */
void frame_begin(struct buf *out, uint32_t type, size_t length);

struct channel;

/* Runs after bytes have moved or a direction has ended. It may stop and free the channel. */
typedef void channel_handler(struct channel *channel);

struct channel {
	struct watch watch;
	channel_handler *handler;
	struct buf in;
	size_t in_taken;
	struct buf out;
	bool in_ended;	/* no frames will come but those that wait already */
	bool out_ended; /* the peer is gone, and what is sent is dropped */
	bool garbled;	/* the input ended at a length above FRAME_PAYLOAD_MAX */
};

/* Makes the descriptor non-blocking; the caller keeps it. Fails with errno. */
MUST_CHECK int channel_start(struct channel *channel, struct loop *loop, int fd,
			     channel_handler *handler);
/* Both directions have ended from here on. */
void channel_stop(struct channel *channel);

/* Shows the next frame, if all of it has come. It stays valid until channel_take(). */
MUST_CHECK bool channel_peek(const struct channel *channel, struct frame *frame);
void channel_take(struct channel *channel);

/* Queues a frame for the loop to write. To bound the queue, wait for channel_is_idle(). */
void channel_send(struct channel *channel, uint32_t type, const void *payload, size_t length);
void channel_send_array(struct channel *channel, uint32_t type, const uint32_t *words,
			size_t count);
#define channel_send_words(channel, type, ...)                               \
	channel_send_array(channel, type, (const uint32_t[]){ __VA_ARGS__ }, \
			   ARRAY_SIZE(((const uint32_t[]){ __VA_ARGS__ })))

/* Writes what the stream has room for now, and leaves the rest to the loop. */
void channel_flush(struct channel *channel);

static inline bool channel_is_idle(const struct channel *channel)
{
	return !channel->out.length;
}
