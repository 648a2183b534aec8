/* Nothing in a stream says how long it is, so its end can be found only by reading every symbol. */
#include "boot/deflate.h"

#include <string.h>

#define CODE_BITS_MAX 15
#define LITERALS_MAX 288
#define DISTANCES_MAX 32
#define END_OF_BLOCK 256
#define LONGEST_MATCH 285
#define NO_SYMBOL UINT16_MAX

enum block_type {
	BLOCK_STORED,
	BLOCK_FIXED,
	BLOCK_DYNAMIC,
};

/* A canonical Huffman code. */
struct code {
	uint16_t counts[CODE_BITS_MAX + 1]; /* of the codes of each length */
	uint16_t symbols[LITERALS_MAX];	    /* in the order of their codes */
};

/* The bits in the code of each literal and match length, then of each distance. */
struct lengths {
	uint8_t bits[LITERALS_MAX + DISTANCES_MAX];
	unsigned int literal_count;
	unsigned int distance_count;
};

static void make_code(struct code *code, const uint8_t *bits, unsigned int count)
{
	uint16_t next[CODE_BITS_MAX + 1] = { 0 };

	memset(code->counts, 0, sizeof(code->counts));
	for (unsigned int symbol = 0; symbol < count; symbol++)
		code->counts[bits[symbol]]++;
	for (unsigned int length = 2; length <= CODE_BITS_MAX; length++)
		next[length] = next[length - 1] + code->counts[length - 1];
	for (unsigned int symbol = 0; symbol < count; symbol++)
		if (bits[symbol])
			code->symbols[next[bits[symbol]]++] = (uint16_t)symbol;
}

static uint16_t read_symbol(struct reader *reader, const struct code *code)
{
	unsigned int shorter = 0, rank = 0;

	for (unsigned int length = 1; length <= CODE_BITS_MAX; length++) {
		rank = 2 * rank + reader_bits(reader, 1);
		if (rank < code->counts[length])
			return reader_ran_out(reader) ? NO_SYMBOL : code->symbols[shorter + rank];
		rank -= code->counts[length];
		shorter += code->counts[length];
	}
	return NO_SYMBOL;
}

static bool skip_symbols(struct reader *reader, const struct lengths *lengths)
{
	struct code literals, distances;
	uint16_t symbol;

	make_code(&literals, lengths->bits, lengths->literal_count);
	make_code(&distances, lengths->bits + lengths->literal_count, lengths->distance_count);
	while ((symbol = read_symbol(reader, &literals)) != END_OF_BLOCK) {
		if (symbol < END_OF_BLOCK)
			continue;
		if (symbol > LONGEST_MATCH)
			return false;

		/* Lengths and distances are followed by extra bits (section 3.2.5). */
		if (symbol >= 265 && symbol < LONGEST_MATCH)
			reader->position_bits += (symbol - 261U) / 4;
		symbol = read_symbol(reader, &distances);
		if (symbol == NO_SYMBOL)
			return false;
		if (symbol >= 4)
			reader->position_bits += symbol / 2U - 1;
	}
	return true;
}

/* Section 3.2.6. */
static void set_fixed_lengths(struct lengths *lengths)
{
	lengths->literal_count = LITERALS_MAX;
	lengths->distance_count = DISTANCES_MAX;
	memset(lengths->bits, 8, LITERALS_MAX);
	memset(lengths->bits + 144, 9, 256 - 144);
	memset(lengths->bits + 256, 7, 280 - 256);
	memset(lengths->bits + LITERALS_MAX, 5, DISTANCES_MAX);
}

static void read_code_of_lengths(struct reader *reader, struct code *code)
{
	static const uint8_t order[] = { 16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
					 11, 4,	 12, 3, 13, 2, 14, 1, 15 };
	unsigned int count = 4 + reader_bits(reader, 4);
	uint8_t bits[ARRAY_SIZE(order)] = { 0 };

	for (unsigned int i = 0; i < count; i++)
		bits[order[i]] = (uint8_t)reader_bits(reader, 3);
	make_code(code, bits, ARRAY_SIZE(bits));
}

/* Section 3.2.7: a symbol is a length, or repeats the last one (16), or repeats zero (17, 18). */
static bool read_dynamic_lengths(struct reader *reader, struct lengths *lengths)
{
	static const struct {
		uint8_t least, extra_bits;
	} repeats[] = { { 3, 2 }, { 3, 3 }, { 11, 7 } };
	struct code code;
	uint8_t bits = 0;

	lengths->literal_count = 257 + reader_bits(reader, 5);
	lengths->distance_count = 1 + reader_bits(reader, 5);
	read_code_of_lengths(reader, &code);

	for (unsigned int at = 0; at < lengths->literal_count + lengths->distance_count;) {
		unsigned int symbol = read_symbol(reader, &code), count = 1;

		if (symbol >= 16 + ARRAY_SIZE(repeats))
			return false;
		if (symbol != 16)
			bits = symbol < 16 ? (uint8_t)symbol : 0;
		if (symbol >= 16)
			count = repeats[symbol - 16].least +
				reader_bits(reader, repeats[symbol - 16].extra_bits);
		if (!range_fits(at, count, sizeof(lengths->bits)))
			return false;
		memset(lengths->bits + at, bits, count);
		at += count;
	}
	return true;
}

static bool skip_block(struct reader *reader)
{
	struct lengths lengths = { 0 };

	switch (reader_bits(reader, 2)) {
	case BLOCK_STORED:
		reader_skip(reader, 0);
		reader_skip(reader, (uint16_t)reader_bits(reader, 32));
		return !reader_ran_out(reader);
	case BLOCK_FIXED:
		set_fixed_lengths(&lengths);
		return skip_symbols(reader, &lengths);
	case BLOCK_DYNAMIC:
		return read_dynamic_lengths(reader, &lengths) && skip_symbols(reader, &lengths);
	default:
		return false;
	}
}

bool deflate_skip(struct reader *reader)
{
	for (bool is_last = false; !is_last;) {
		is_last = reader_bits(reader, 1);
		if (!skip_block(reader))
			return false;
	}
	return true;
}
