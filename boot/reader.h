/* Reads a stream of little-endian bits. Past the end it reads zeroes, and remembers that it did. */
#pragma once

#include "base/checked.h"

struct reader {
	const uint8_t *data;
	uint64_t size;
	uint64_t position_bits;
};

static inline bool reader_ran_out(const struct reader *reader)
{
	return reader->position_bits > 8 * reader->size;
}

/* The first byte of which no bit has been read. It may lie past the end. */
static inline uint64_t reader_offset(const struct reader *reader)
{
	return div_round_up(reader->position_bits, 8);
}

static inline uint64_t reader_left(const struct reader *reader)
{
	return reader->size - MIN(reader_offset(reader), reader->size);
}

/* Drops the rest of a byte that is partly read, then `length` more. */
static inline void reader_skip(struct reader *reader, uint64_t length)
{
	reader->position_bits = 8 * (reader_offset(reader) + length);
}

static inline uint32_t reader_bits(struct reader *reader, unsigned int count)
{
	uint32_t value = 0;

	for (unsigned int i = 0; i < count; i++) {
		uint64_t at = reader->position_bits++;

		if (at / 8 < reader->size)
			value |= (uint32_t)(reader->data[at / 8] >> at % 8 & 1) << i;
	}
	return value;
}
