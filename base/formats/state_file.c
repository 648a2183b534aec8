#include "base/formats/state_file.h"

#include <elf.h>
#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/crc32.h"
#include "base/fd.h"

#define MAGIC "HUTCHVM\n"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)
#define CHECKSUM_SIZE sizeof(uint32_t)
/* The largest machine saves a tenth of this. */
#define FILE_SIZE_MAX (8 * MIB)

/* The half of Firecracker's magic number that all its formats and architectures have early on. */
#define FIRECRACKER_MAGIC "\x84\x19\x10\x07"
#define FIRECRACKER_MAGIC_WITHIN 32

struct header {
	char magic[MAGIC_SIZE];
	uint32_t version;
	uint32_t architecture;
	uint64_t file_size;
};

void state_file_begin(struct buf *out, uint32_t architecture)
{
	struct header header = { MAGIC, htole32(STATE_FILE_VERSION), htole32(architecture) };

	buf_append(out, &header, sizeof(header));
}

void state_file_end(struct buf *out)
{
	if (out->failed)
		return;
	((struct header *)out->data)->file_size = htole64(out->length + CHECKSUM_SIZE);
	buf_append_le(out, crc32_update(0, out->data, out->length), CHECKSUM_SIZE);
}

static int check_magic(const struct buf *bytes, struct error *err)
{
	if (bytes->length == 0)
		return error_set(err, "it is empty");
	if (memcmp(bytes->data, MAGIC, MIN(bytes->length, MAGIC_SIZE)) == 0)
		return 0;
	if (memmem(bytes->data, MIN(bytes->length, FIRECRACKER_MAGIC_WITHIN), FIRECRACKER_MAGIC,
		   strlen(FIRECRACKER_MAGIC)))
		return error_set(err, "it is a Firecracker state file, which hutch cannot load: "
				      "boot the guest under hutch and take a new snapshot");
	return error_set(err, "it is not a hutch state file, or its magic number is damaged");
}

static int parse(struct state_file *file, struct error *err)
{
	const struct buf *bytes = &file->bytes;
	struct header header;
	uint32_t checksum;

	if (check_magic(bytes, err) < 0)
		return -1;
	if (bytes->length < sizeof(header) + CHECKSUM_SIZE)
		return error_set(err, "it is truncated within its header");
	memcpy(&header, bytes->data, sizeof(header));

	uint64_t size = le64toh(header.file_size);
	size_t summed = bytes->length - CHECKSUM_SIZE;

	if (bytes->length > FILE_SIZE_MAX)
		return error_set(err, "it is damaged: it is larger than the limit of %d MiB",
				 (int)(FILE_SIZE_MAX / MIB));
	if (size != bytes->length)
		return error_set(err, "it is %s: it has %zu bytes, and its header says %ju",
				 size > bytes->length && size <= FILE_SIZE_MAX ? "truncated" :
										 "damaged",
				 bytes->length, (uintmax_t)size);
	memcpy(&checksum, bytes->data + summed, sizeof(checksum));
	if (le32toh(checksum) != crc32_update(0, bytes->data, summed))
		return error_set(err, "it is damaged: its checksum is wrong");

	file->version = le32toh(header.version);
	file->architecture = le32toh(header.architecture);
	file->records =
		(struct state_reader){ bytes->data + sizeof(header), summed - sizeof(header) };
	return 0;
}

static int read_bytes(struct buf *bytes, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat info;

	if (fd < 0 || fstat(fd, &info) < 0)
		return error_errno(err, "cannot open it");
	if (!S_ISREG(info.st_mode))
		return error_set(err, "it is not a regular file");

	/* The start of a larger file is enough to say what is wrong with it. */
	size_t size = MIN((uint64_t)info.st_size, FILE_SIZE_MAX + 1);
	void *room = buf_reserve(bytes, size);
	ssize_t length = room ? fd_read_all(fd, room, size) : -1;

	if (length < 0)
		return error_errno(err, "cannot read it");
	bytes->length = (size_t)length;
	return 0;
}

int state_file_read(struct state_file *file, const char *path, struct error *err)
{
	if (read_bytes(&file->bytes, path, err) < 0 || parse(file, err) < 0)
		return error_prefix(err, "state file %s", path);
	return 0;
}

static const char *architecture_name(uint32_t architecture)
{
	switch (architecture) {
	case EM_X86_64:
		return "x86_64";
	case EM_AARCH64:
		return "aarch64";
	default:
		return "an unknown architecture";
	}
}

int state_file_check_usable(const struct state_file *file, uint32_t architecture, struct error *err)
{
	if (file->version > STATE_FILE_VERSION)
		return error_set(err, "its format version %u is newer than this release's %d",
				 file->version, STATE_FILE_VERSION);
	if (file->version == 0)
		return error_set(err, "there is no format version 0");
	if (file->architecture != architecture)
		return error_set(err, "it was saved on %s, and this host is %s",
				 architecture_name(file->architecture),
				 architecture_name(architecture));
	return 0;
}
