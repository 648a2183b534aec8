#include "sandbox/image/importer/tar_writer.h"

#include <stdio.h>
#include <sys/sysmacros.h>
#include <tar.h>

#include "base/fd.h"
#include "base/text.h"

#define BLOCK_SIZE 512
#define FLUSH_SIZE (64 * KIB)
#define GNU_MAGIC "ustar  "
#define GNU_LONG_NAME 'L'
#define GNU_LONG_TARGET 'K'
#define PAX_RECORDS 'x'
#define PAX_XATTR " SCHILY.xattr."
/* Of a record's length, which counts itself. No attribute needs more. */
#define PAX_LENGTH_DIGITS 6

struct header {
	char name[100];
	char mode[8];
	char uid[8];
	char gid[8];
	char size[12];
	char mtime[12];
	char checksum[8];
	char type;
	char target[100];
	char magic[8];
	char owner_names[64];
	char major[8];
	char minor[8];
	char unused[167];
};

_Static_assert(sizeof(struct header) == BLOCK_SIZE, "a header is a block");

static const char zeroes[2 * BLOCK_SIZE];

#define SET_NUMBER(field, value) set_number(field, sizeof(field), value)

/* In base 256, which the top bit announces. */
static void set_number(char *field, size_t size, uint64_t value)
{
	for (size_t i = size - 1; i > 0; i--, value >>= 8)
		field[i] = (char)value;
	field[0] = (char)0x80;
}

static void append(struct tar_writer *writer, const void *data, size_t length)
{
	buf_append(&writer->pending, data, length);
	writer->position += length;
}

static void start_block(struct tar_writer *writer)
{
	append(writer, zeroes, -writer->position % BLOCK_SIZE);
}

static void append_header(struct tar_writer *writer, struct header *header, uint64_t size)
{
	unsigned int sum = 0;

	SET_NUMBER(header->size, size);
	memcpy(header->magic, GNU_MAGIC, sizeof(header->magic));
	memset(header->checksum, ' ', sizeof(header->checksum));
	for (size_t i = 0; i < sizeof(*header); i++)
		sum += ((const uint8_t *)header)[i];
	text_format(header->checksum, sizeof(header->checksum), "%06o", sum);
	start_block(writer);
	append(writer, header, sizeof(*header));
}

static void append_extension(struct tar_writer *writer, char type, const void *data, size_t size)
{
	append_header(writer, &(struct header){ .name = "extension", .type = type }, size);
	append(writer, data, size);
}

static void append_xattrs(struct tar_writer *writer, const struct xattr *xattr)
{
	AUTO_BUF struct buf records = { 0 };

	for (; xattr; xattr = xattr->next) {
		size_t length = PAX_LENGTH_DIGITS + strlen(PAX_XATTR "=\n") + strlen(xattr->name) +
				xattr->size;

		buf_printf(&records, "%0*zu" PAX_XATTR "%s=", PAX_LENGTH_DIGITS, length,
			   xattr->name);
		buf_append(&records, xattr->value, xattr->size);
		buf_append(&records, "\n", 1);
	}
	writer->pending.failed |= records.failed;
	if (records.length)
		append_extension(writer, PAX_RECORDS, records.data, records.length);
}

static int flush(struct tar_writer *writer, size_t threshold, struct error *err)
{
	if (writer->pending.failed)
		return error_set(err, "out of memory");
	if (writer->pending.length < threshold)
		return 0;
	if (fd_write_all(writer->fd, writer->pending.data, writer->pending.length) < 0)
		return error_errno(err, "cannot write the merged layers");
	writer->pending.length = 0;
	return 0;
}

static char type_of(mode_t mode)
{
	switch (mode & S_IFMT) {
	case S_IFBLK:
		return BLKTYPE;
	case S_IFCHR:
		return CHRTYPE;
	case S_IFDIR:
		return DIRTYPE;
	case S_IFIFO:
		return FIFOTYPE;
	case S_IFLNK:
		return SYMTYPE;
	default:
		return REGTYPE;
	}
}

int tar_write_header(struct tar_writer *writer, const char *path,
		     const struct attributes *attributes, const char *first_path, struct error *err)
{
	struct header header = { .type = first_path ? LNKTYPE : type_of(attributes->mode) };
	const char *target = first_path ?: attributes->target;

	if (!first_path)
		append_xattrs(writer, attributes->xattrs);
	if (!text_copy(header.name, sizeof(header.name), path))
		append_extension(writer, GNU_LONG_NAME, path, strlen(path) + 1);
	if (target && !text_copy(header.target, sizeof(header.target), target))
		append_extension(writer, GNU_LONG_TARGET, target, strlen(target) + 1);
	SET_NUMBER(header.mode, attributes->mode & ALLPERMS);
	SET_NUMBER(header.uid, attributes->uid);
	SET_NUMBER(header.gid, attributes->gid);
	SET_NUMBER(header.mtime, attributes->mtime);
	SET_NUMBER(header.major, major(attributes->device));
	SET_NUMBER(header.minor, minor(attributes->device));
	append_header(writer, &header, header.type == REGTYPE ? attributes->size : 0);
	return flush(writer, FLUSH_SIZE, err);
}

int tar_write_contents(struct tar_writer *writer, const void *data, size_t length,
		       struct error *err)
{
	append(writer, data, length);
	return flush(writer, FLUSH_SIZE, err);
}

int tar_write_end(struct tar_writer *writer, struct error *err)
{
	/* mksquashfs leaves at the first empty block, so the second has to be in the same write. */
	start_block(writer);
	if (flush(writer, 0, err) < 0)
		return -1;
	append(writer, zeroes, sizeof(zeroes));
	return flush(writer, 0, err);
}
