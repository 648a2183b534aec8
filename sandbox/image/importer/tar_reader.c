#include "sandbox/image/importer/tar_reader.h"

#include <errno.h>
#include <string.h>

static la_ssize_t supply(struct archive *archive, void *context, const void **data)
{
	struct tar_reader *reader = context;

	if (reader->stream_error.message[0])
		return -1;
	return stream_read(reader->stream, data, &reader->stream_error);
}

static const char *complaint(const struct tar_reader *reader)
{
	return archive_error_string(reader->archive) ?: "it is damaged";
}

static int fail(const struct tar_reader *reader, struct error *err)
{
	if (errno == ENOMEM)
		return error_set(err, "out of memory");
	if (!reader->stream_error.message[0])
		return error_set(err, "it is not a valid tar archive: %s", complaint(reader));
	*err = reader->stream_error;
	return -1;
}

int tar_reader_open(struct tar_reader *reader, struct blob *blob, struct digest *inflated,
		    struct meter *meter, struct error *err)
{
	*reader = (struct tar_reader){ .stream = stream_open(blob, inflated, meter, err) };
	if (!reader->stream)
		return -1;
	errno = 0;
	reader->archive = archive_read_new();
	if (!reader->archive || errno == ENOMEM)
		return error_set(err, "out of memory");
	/* archive_read_open() would go on if it had no memory for the callback's data. */
	if (archive_read_support_format_tar(reader->archive) != ARCHIVE_OK ||
	    archive_read_support_format_empty(reader->archive) != ARCHIVE_OK ||
	    archive_read_set_read_callback(reader->archive, supply) != ARCHIVE_OK ||
	    archive_read_set_callback_data(reader->archive, reader) != ARCHIVE_OK ||
	    archive_read_open1(reader->archive) != ARCHIVE_OK)
		return fail(reader, err);
	return 0;
}

/*
 * In the C locale, libarchive warns of a name that is not ASCII and then keeps its bytes, which is
 * what is wanted. In a UTF-8 locale it would normalise the name without a word.
 */
static bool is_usable(const struct tar_reader *reader, int result)
{
	return result == ARCHIVE_OK ||
	       (result == ARCHIVE_WARN && strstr(complaint(reader), "can't be converted"));
}

int tar_reader_next(struct tar_reader *reader, struct archive_entry **entry, struct error *err)
{
	errno = 0;

	int result = archive_read_next_header(reader->archive, entry);

	/* libarchive may go on without a field that it has no memory for. */
	if (errno == ENOMEM)
		return fail(reader, err);
	if (result == ARCHIVE_EOF && !reader->stream_error.message[0]) {
		reader->saw_end_marker = tar_reader_position(reader) >
					 (uint64_t)archive_read_header_position(reader->archive);
		return stream_finish(reader->stream, err);
	}
	if (!is_usable(reader, result))
		return fail(reader, err);
	return archive_entry_pathname(*entry) ? 1 : error_set(err, "an entry has no name");
}

int tar_reader_read(struct tar_reader *reader, void *data, size_t length, struct error *err)
{
	la_ssize_t got = archive_read_data(reader->archive, data, length);

	if (got < 0)
		return fail(reader, err);
	/* libarchive leaves out a hole at the end of a file. */
	memset((char *)data + got, 0, length - got);
	return 0;
}

uint64_t tar_reader_position(const struct tar_reader *reader)
{
	return archive_filter_bytes(reader->archive, 0);
}

void tar_reader_close(struct tar_reader *reader)
{
	archive_read_free(take_pointer(&reader->archive));
	stream_close(&reader->stream);
}
