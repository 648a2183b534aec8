#include "devices/mmds_tcp.h"

#include <string.h>

#include "base/clock.h"

#define MSS_MIN 28 /* what the smallest MTU leaves */
#define TIMEOUT_FIRST_NS (200 * NS_PER_MS)
#define TIMEOUT_DOUBLINGS 4
#define TIMEOUTS_MAX 15

void mmds_tcp_accept(struct mmds_tcp *tcp, const struct mmds_segment *syn, uint32_t first_sequence)
{
	uint16_t mss = syn->mss ?: TCP_MSS_DEFAULT;

	*tcp = (struct mmds_tcp){
		.deadline_ns = MMDS_TCP_NEVER,
		.mss = MAX(MIN(mss, MMDS_MSS), MSS_MIN),
		.guest_first_sequence = syn->sequence,
		.expected_sequence = syn->sequence + 1,
		.first_sequence = first_sequence,
		.output_start = 1,
	};
}

void mmds_tcp_destroy(struct mmds_tcp *tcp)
{
	buf_free(&tcp->output);
}

static uint64_t output_end(const struct mmds_tcp *tcp)
{
	return tcp->output_start + tcp->output.length;
}

static uint64_t stream_end(const struct mmds_tcp *tcp)
{
	return output_end(tcp) + tcp->output_ended;
}

static uint32_t sequence_at(const struct mmds_tcp *tcp, uint64_t position)
{
	return tcp->first_sequence + (uint32_t)position;
}

static uint16_t input_room(const struct mmds_tcp *tcp)
{
	return (uint16_t)(sizeof(tcp->input) - tcp->input_length);
}

bool mmds_tcp_began_with(const struct mmds_tcp *tcp, const struct mmds_segment *syn)
{
	return syn->sequence == tcp->guest_first_sequence;
}

/* There is no TIME-WAIT: a FIN that is sent again gets a reset, which ends it just as well. */
bool mmds_tcp_is_over(const struct mmds_tcp *tcp)
{
	return tcp->was_reset || (tcp->input_ended && tcp->output_ended && !tcp->owes_ack &&
				  tcp->acked == stream_end(tcp));
}

/* From the guest. */

static void receive_ack(struct mmds_tcp *tcp, const struct mmds_segment *segment)
{
	uint32_t advance = segment->ack - sequence_at(tcp, tcp->acked);

	/* It is old, or for what was never sent. */
	if (advance > tcp->furthest - tcp->acked)
		return;
	tcp->window = segment->window;
	/* A guest that keeps its window shut, and says so, is slow but not gone. */
	if (advance || !tcp->window)
		tcp->timeouts = 0;
	if (!advance)
		return;
	tcp->acked += advance;
	tcp->next = MAX(tcp->next, tcp->acked);
	tcp->deadline_ns = MMDS_TCP_NEVER;
	if (tcp->acked >= output_end(tcp)) {
		tcp->output_start = output_end(tcp);
		buf_free(&tcp->output);
	}
}

static void receive_data(struct mmds_tcp *tcp, const struct mmds_segment *segment)
{
	uint32_t seen = tcp->expected_sequence - segment->sequence;
	bool has_fin = segment->flags & TH_FIN;

	/* An empty segment from the past is a probe. */
	tcp->owes_ack |= segment->length || has_fin || (int32_t)seen > 0;
	if (tcp->input_ended || seen > segment->length)
		return;

	size_t taken = MIN(segment->length - seen, input_room(tcp));

	if (taken)
		memcpy(tcp->input + tcp->input_length, segment->data + seen, taken);
	tcp->input_length += taken;
	tcp->input_ended = has_fin && seen + taken == segment->length;
	tcp->expected_sequence += (uint32_t)taken + tcp->input_ended;
}

void mmds_tcp_receive(struct mmds_tcp *tcp, const struct mmds_segment *segment)
{
	if (segment->flags & TH_RST) {
		tcp->was_reset |= segment->sequence - tcp->expected_sequence <= input_room(tcp);
	} else if (segment->flags & TH_SYN) {
		tcp->next = tcp->acked;
	} else if (segment->flags & TH_ACK) {
		receive_ack(tcp, segment);
		if (tcp->acked)
			receive_data(tcp, segment);
	}
}

/* To the guest. */

/* Puts into the segment as much of the stream as may be sent now, and returns how much that is. */
static uint64_t fill(const struct mmds_tcp *tcp, struct mmds_segment *segment)
{
	uint64_t limit = MIN(stream_end(tcp), tcp->acked + tcp->window);

	if (!tcp->next) {
		segment->flags |= TH_SYN;
		segment->mss = MMDS_MSS;
		return 1;
	}
	if (!tcp->acked || tcp->next >= limit)
		return 0;
	if (tcp->next == output_end(tcp)) {
		segment->flags |= TH_FIN;
		return 1;
	}
	limit = MIN(limit, output_end(tcp));
	segment->flags |= TH_PUSH;
	segment->data = tcp->output.data + (tcp->next - tcp->output_start);
	segment->length = MIN(limit - tcp->next, tcp->mss);
	return segment->length;
}

static void time_out(struct mmds_tcp *tcp)
{
	tcp->deadline_ns = MMDS_TCP_NEVER;
	tcp->next = tcp->acked;
	tcp->is_aborted |= ++tcp->timeouts > TIMEOUTS_MAX;
}

static void set_deadline(struct mmds_tcp *tcp, uint64_t now_ns)
{
	if (tcp->deadline_ns == MMDS_TCP_NEVER && tcp->acked < stream_end(tcp))
		tcp->deadline_ns =
			now_ns + (TIMEOUT_FIRST_NS << MIN(tcp->timeouts, TIMEOUT_DOUBLINGS));
}

bool mmds_tcp_next_segment(struct mmds_tcp *tcp, uint64_t now_ns, struct mmds_segment *segment)
{
	bool is_late = now_ns >= tcp->deadline_ns;

	if (is_late)
		time_out(tcp);
	set_deadline(tcp, now_ns);
	*segment = (struct mmds_segment){ .sequence = sequence_at(tcp, tcp->next),
					  .ack = tcp->expected_sequence,
					  .flags = TH_ACK,
					  .window = input_room(tcp) };
	if (tcp->is_aborted) {
		segment->sequence = sequence_at(tcp, tcp->furthest);
		segment->flags |= TH_RST;
		tcp->was_reset = true;
		return true;
	}

	uint64_t count = fill(tcp, segment);
	bool is_due = count || is_late || tcp->owes_ack;

	/* The window is shut. A segment from the past makes the guest say whether it still is. */
	if (is_late && !count)
		segment->sequence--;
	tcp->next += count;
	tcp->furthest = MAX(tcp->furthest, tcp->next);
	tcp->owes_ack = false;
	return is_due;
}

struct mmds_segment mmds_tcp_refusal(const struct mmds_segment *stray)
{
	size_t count = stray->length + !!(stray->flags & TH_SYN) + !!(stray->flags & TH_FIN);

	if (stray->flags & TH_ACK)
		return (struct mmds_segment){ .sequence = stray->ack, .flags = TH_RST };
	return (struct mmds_segment){ .ack = stray->sequence + (uint32_t)count,
				      .flags = TH_RST | TH_ACK };
}
