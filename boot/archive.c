/* Each skip function moves past one part, and is false if there is no telling what comes next. */
#include "boot/archive.h"

#include <stdlib.h>
#include <string.h>

#include "boot/deflate.h"
#include "boot/format.h"

#define CPIO_HEADER_SIZE 110
#define CPIO_FILE_SIZE_OFFSET 54
#define CPIO_NAME_SIZE_OFFSET 94
#define CPIO_ALIGNMENT 4
#define CPIO_BLOCK_SIZE 512

#define GZIP_HAS_CRC BIT(1)
#define GZIP_HAS_EXTRA BIT(2)
#define GZIP_HAS_NAME BIT(3)
#define GZIP_HAS_COMMENT BIT(4)
#define GZIP_TRAILER_SIZE 8
#define GZIP_USUAL_RATIO_MAX 16

#define ZSTD_HAS_CHECKSUM BIT(2)
#define ZSTD_SINGLE_SEGMENT BIT(5)
#define ZSTD_BLOCK_RLE 1

#define LZ4_BLOCK_SIZE_MAX (9 * MIB)
#define XZ_FLAGS_OFFSET 6

static const uint8_t *rest_of(const struct reader *reader)
{
	return reader->data + reader_offset(reader);
}

static uint32_t cpio_field(const uint8_t *digits)
{
	char text[9] = "";

	memcpy(text, digits, sizeof(text) - 1);
	return (uint32_t)strtoul(text, NULL, 16);
}

static bool skip_cpio_member(struct reader *reader)
{
	const uint8_t *header = rest_of(reader);

	reader_skip(reader, CPIO_HEADER_SIZE);
	if (reader_ran_out(reader))
		return false;

	uint64_t name_end = CPIO_HEADER_SIZE + (uint64_t)cpio_field(header + CPIO_NAME_SIZE_OFFSET);
	uint64_t size = cpio_field(header + CPIO_FILE_SIZE_OFFSET);
	uint64_t end = size ? align_up(name_end, CPIO_ALIGNMENT) + size : name_end;

	reader_skip(reader, end - CPIO_HEADER_SIZE);
	return true;
}

/*
 * The last four bytes of a whole file give the size of what it holds. Those of a cut file are as
 * good as random, and seldom the size of an archive. This spares most boots from reading it all.
 */
static bool gzip_looks_whole(const struct reader *reader)
{
	struct reader last = *reader;

	last.position_bits = 8 * (MAX(reader->size, 4) - 4);

	uint64_t size = reader_bits(&last, 32), packed = reader_left(reader);

	return is_aligned(size, CPIO_BLOCK_SIZE) && size >= packed &&
	       size <= packed * GZIP_USUAL_RATIO_MAX;
}

static void skip_string(struct reader *reader)
{
	while (reader_bits(reader, 8))
		;
}

/* RFC 1952. */
static bool skip_gzip(struct reader *reader)
{
	if (gzip_looks_whole(reader))
		return false;

	uint32_t flags = reader_bits(reader, 32) >> 24;

	reader_skip(reader, 6);
	if (flags & GZIP_HAS_EXTRA)
		reader_skip(reader, reader_bits(reader, 16));
	if (flags & GZIP_HAS_NAME)
		skip_string(reader);
	if (flags & GZIP_HAS_COMMENT)
		skip_string(reader);
	if (flags & GZIP_HAS_CRC)
		reader_skip(reader, 2);
	if (!deflate_skip(reader))
		return false;
	reader_skip(reader, GZIP_TRAILER_SIZE);
	return true;
}

/* RFC 8878, section 3.1.1. */
static bool skip_zstd(struct reader *reader)
{
	static const uint8_t dictionary_id_sizes[] = { 0, 1, 2, 4 }, size_sizes[] = { 0, 2, 4, 8 };

	reader_skip(reader, 4);

	uint32_t flags = reader_bits(reader, 8);
	unsigned int size_size = size_sizes[flags >> 6];

	reader_skip(reader, dictionary_id_sizes[flags & 3]);
	reader_skip(reader, flags & ZSTD_SINGLE_SEGMENT ? MAX(size_size, 1) : 1 + size_size);
	for (bool is_last = false; !is_last && !reader_ran_out(reader);) {
		is_last = reader_bits(reader, 1);

		uint32_t type = reader_bits(reader, 2);
		uint32_t size = reader_bits(reader, 21);

		reader_skip(reader, type == ZSTD_BLOCK_RLE ? 1 : size);
	}
	reader_skip(reader, flags & ZSTD_HAS_CHECKSUM ? 4 : 0);
	return true;
}

/* The legacy frame, which is the one that Linux reads: blocks until the file ends. */
static bool skip_lz4(struct reader *reader)
{
	reader_skip(reader, 4);
	while (reader_left(reader) >= 4) {
		uint32_t size = reader_bits(reader, 32);

		if (size == 0 || size > LZ4_BLOCK_SIZE_MAX)
			break;
		reader_skip(reader, size);
	}
	return false;
}

/* A stream ends with its header's flags and "YZ". That is most often where the file does. */
static bool skip_xz(struct reader *reader)
{
	reader_skip(reader, XZ_FLAGS_OFFSET);

	uint32_t flags = reader_bits(reader, 16);
	const uint8_t footer[] = { (uint8_t)flags, (uint8_t)(flags >> 8), 'Y', 'Z' };

	for (uint64_t end = reader_left(reader); end >= sizeof(footer); end--)
		if (memcmp(rest_of(reader) + end - sizeof(footer), footer, sizeof(footer)) == 0)
			return false;
	reader_skip(reader, reader_left(reader) + sizeof(footer));
	return false;
}

/* True as well if the file ends within the magic number. */
static bool is_start_of(const struct reader *reader, const char *magic)
{
	return memcmp(rest_of(reader), magic, MIN(reader_left(reader), strlen(magic))) == 0;
}

static bool skip_part(struct reader *reader)
{
	if (*rest_of(reader) == 0) {
		reader_skip(reader, 1);
		return true;
	}
	if (is_start_of(reader, "070701") || is_start_of(reader, "070702"))
		return skip_cpio_member(reader);

	switch (format_detect(rest_of(reader), reader_left(reader))) {
	case FORMAT_GZIP:
		return skip_gzip(reader);
	case FORMAT_LZ4:
		return skip_lz4(reader);
	case FORMAT_XZ:
		return skip_xz(reader);
	case FORMAT_ZSTD:
		return skip_zstd(reader);
	default:
		return false;
	}
}

bool archive_is_truncated(const uint8_t *data, size_t length)
{
	struct reader reader = { data, length };

	while (reader_left(&reader) && skip_part(&reader))
		;
	return reader_ran_out(&reader);
}
