/*
 * The server's end of one TCP connection, with no I/O and no clock of its own. It is as much of
 * RFC 9293 as a link that hardly loses and never reorders needs: data that comes early is dropped,
 * a timeout sends again all that is unacknowledged, and the guest's window is the only brake.
 */
#pragma once

#include "base/buf.h"
#include "devices/mmds_packet.h"

#define MMDS_TCP_INPUT_SIZE 2500
#define MMDS_TCP_NEVER UINT64_MAX

struct mmds_tcp {
	/* The user takes from the front of `input`, and fills `output` only while it is empty. */
	char input[MMDS_TCP_INPUT_SIZE];
	size_t input_length;
	bool input_ended;
	struct buf output;
	bool output_ended; /* set by the user: a FIN follows the output */
	/* Set by either side. The next segment is a reset, and the last. */
	bool is_aborted;

	uint64_t deadline_ns; /* when there will be a segment to send, if nothing comes first */

	/* The rest is private. */
	bool was_reset;
	bool owes_ack;
	uint8_t timeouts; /* in a row */
	uint16_t mss;
	uint16_t window;
	uint32_t guest_first_sequence;
	uint32_t expected_sequence;
	uint32_t first_sequence;
	/* Positions in what we send, which do not wrap. The SYN is at 0, and the FIN takes one. */
	uint64_t output_start;
	uint64_t acked;
	uint64_t next;
	uint64_t furthest;
};

void mmds_tcp_accept(struct mmds_tcp *tcp, const struct mmds_segment *syn, uint32_t first_sequence);
void mmds_tcp_destroy(struct mmds_tcp *tcp);

/* Whether a SYN is the one that was accepted, sent again. */
bool mmds_tcp_began_with(const struct mmds_tcp *tcp, const struct mmds_segment *syn);
void mmds_tcp_receive(struct mmds_tcp *tcp, const struct mmds_segment *segment);
/* False if there is nothing to send for now. The segment's data points into the output. */
MUST_CHECK bool mmds_tcp_next_segment(struct mmds_tcp *tcp, uint64_t now_ns,
				      struct mmds_segment *segment);
/* Nothing more will be sent or received. */
bool mmds_tcp_is_over(const struct mmds_tcp *tcp);

/* The answer to a segment that belongs to no connection, and is not itself a reset. */
struct mmds_segment mmds_tcp_refusal(const struct mmds_segment *stray);
