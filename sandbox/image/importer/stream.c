#include "sandbox/image/importer/stream.h"

#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "base/fd.h"
#include "sandbox/image/bounds.h"

#define CHUNK_SIZE (128 * KIB)
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

/* Moves on in `input` and `output`, and says in `is_whole` whether the data could end here. */
typedef int decoder(struct stream *stream, struct error *err);

struct stream {
	struct blob *blob;
	struct digest *inflated;
	struct meter *meter;
	uint64_t position;
	struct sha256_ctx stored_hash;
	struct sha256_ctx inflated_hash;
	bool has_ended;

	decoder *decode; /* NULL if it is not compressed */
	bool is_whole;
	z_stream gzip;
	ZSTD_DCtx *zstd;
	ZSTD_inBuffer input;
	ZSTD_outBuffer output;
	uint8_t input_bytes[CHUNK_SIZE];
	uint8_t output_bytes[CHUNK_SIZE];
};

static int decode_gzip(struct stream *stream, struct error *err)
{
	z_stream *gzip = &stream->gzip;
	uint8_t *next = stream->input_bytes + stream->input.pos;

	if (!gzip->state && inflateInit2(gzip, GZIP_WINDOW_BITS) != Z_OK)
		return error_set(err, "out of memory");
	/* After a member comes another, or the zeroes with which tar fills its last block. */
	if (stream->is_whole && !*next) {
		stream->input.pos++;
		return 0;
	}
	if (stream->is_whole)
		inflateReset(gzip);
	gzip->next_in = next;
	gzip->avail_in = stream->input.size - stream->input.pos;
	gzip->next_out = stream->output_bytes;
	gzip->avail_out = CHUNK_SIZE;

	int result = inflate(gzip, Z_NO_FLUSH);

	if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
		return error_set(err, "its gzip data is corrupt: %s", gzip->msg ?: zError(result));
	stream->input.pos = stream->input.size - gzip->avail_in;
	stream->output.pos = CHUNK_SIZE - gzip->avail_out;
	stream->is_whole = result == Z_STREAM_END;
	return 0;
}

static int decode_zstd(struct stream *stream, struct error *err)
{
	if (!stream->zstd)
		stream->zstd = ZSTD_createDCtx();
	if (!stream->zstd)
		return error_set(err, "out of memory");

	size_t result = ZSTD_decompressStream(stream->zstd, &stream->output, &stream->input);

	if (ZSTD_isError(result))
		return error_set(err, "its zstd data is corrupt: %s", ZSTD_getErrorName(result));
	stream->is_whole = result == 0;
	return 0;
}

static const struct compression {
	const char *name;
	const char *magic;
	decoder *decode;
} compressions[] = {
	{ "gzip", "\x1f\x8b", decode_gzip },
	{ "zstd", "\x28\xb5\x2f\xfd", decode_zstd },
	{ "zstd", "\x50\x2a\x4d\x18", decode_zstd }, /* a skippable frame, as pzstd starts with */
	{ "bzip2", "BZh91AY&SY" },
	{ "xz", "\3757zXZ" },
};

static int refill(struct stream *stream, struct error *err)
{
	const struct blob *blob = stream->blob;
	size_t length = MIN(CHUNK_SIZE, blob->size - stream->position);
	ssize_t got = fd_pread_all(blob->fd, stream->input_bytes, length,
				   blob->offset + stream->position);

	if (got < 0)
		return error_errno(err, "cannot read it");
	if ((size_t)got < length)
		return error_set(err, "it is truncated");
	sha256_update(&stream->stored_hash, length, stream->input_bytes);
	stream->input = (ZSTD_inBuffer){ stream->input_bytes, length };
	stream->position += length;
	stream->meter->stored_bytes += length;
	if (stream->meter->advanced)
		stream->meter->advanced(stream->meter);
	return 0;
}

static int choose_decoder(struct stream *stream, struct error *err)
{
	ARRAY_FOR_EACH(format, compressions) {
		if (memcmp(stream->input_bytes, format->magic, strlen(format->magic)) != 0)
			continue;
		if (!format->decode)
			return error_set(err,
					 "it is compressed with %s, and hutch reads gzip and zstd: "
					 "try '%s -dc FILE | hutch image import - IMAGE'",
					 format->name, format->name);
		stream->decode = format->decode;
	}
	return 0;
}

struct stream *stream_open(struct blob *blob, struct digest *inflated, struct meter *meter,
			   struct error *err)
{
	AUTO_STREAM struct stream *stream = calloc(1, sizeof(*stream));

	if (!stream) {
		error_set(err, "out of memory");
		return NULL;
	}
	stream->blob = blob;
	stream->inflated = inflated;
	stream->meter = meter;
	sha256_init(&stream->stored_hash);
	sha256_init(&stream->inflated_hash);
	if (refill(stream, err) < 0 || choose_decoder(stream, err) < 0)
		return NULL;
	return take_pointer(&stream);
}

bool stream_is_compressed(const struct stream *stream)
{
	return stream->decode;
}

static bool has_input(const struct stream *stream)
{
	return stream->input.pos < stream->input.size;
}

static ssize_t read_plain(struct stream *stream, const void **data, struct error *err)
{
	if (!has_input(stream) && refill(stream, err) < 0)
		return -1;
	*data = stream->input_bytes;
	stream->input.pos = stream->input.size;
	return stream->input.size;
}

static ssize_t read_compressed(struct stream *stream, const void **data, struct error *err)
{
	*data = stream->output_bytes;
	stream->output = (ZSTD_outBuffer){ stream->output_bytes, CHUNK_SIZE };
	while (!stream->output.pos) {
		if (!has_input(stream) && refill(stream, err) < 0)
			return -1;

		bool is_starved = !has_input(stream);

		if (is_starved && stream->is_whole)
			break;
		if (stream->decode(stream, err) < 0)
			return -1;
		if (is_starved && !stream->output.pos && !stream->is_whole)
			return error_set(err, "it is truncated");
	}
	return stream->output.pos;
}

static int end(struct stream *stream, struct error *err)
{
	stream->has_ended = true;
	if (!stream->decode)
		stream->inflated_hash = stream->stored_hash;
	if (digest_settle(&stream->blob->digest, &stream->stored_hash, err) < 0)
		return -1;
	return stream->inflated ? digest_settle(stream->inflated, &stream->inflated_hash, err) : 0;
}

ssize_t stream_read(struct stream *stream, const void **data, struct error *err)
{
	if (stream->has_ended)
		return 0;

	ssize_t length = (stream->decode ? read_compressed : read_plain)(stream, data, err);

	if (length <= 0)
		return length < 0 ? -1 : end(stream, err);
	stream->meter->inflated_bytes += length;
	if (stream->meter->inflated_bytes > IMAGE_MAX_BYTES)
		return error_set(err, "it inflates to more than the limit of %d GiB",
				 IMAGE_MAX_GIB);
	if (stream->decode && stream->inflated)
		sha256_update(&stream->inflated_hash, length, *data);
	return length;
}

int stream_finish(struct stream *stream, struct error *err)
{
	const void *data;
	ssize_t length;

	while ((length = stream_read(stream, &data, err)) > 0)
		;
	return length;
}

void stream_close(struct stream **stream)
{
	if (!*stream)
		return;
	inflateEnd(&(*stream)->gzip);
	ZSTD_freeDCtx((*stream)->zstd);
	free(take_pointer(stream));
}
