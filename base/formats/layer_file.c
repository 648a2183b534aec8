#include "base/formats/layer_file.h"

#include <endian.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/checked.h"
#include "base/crc32.h"
#include "base/fd.h"
#include "base/random.h"
#include "base/text.h"

#if __BYTE_ORDER != __LITTLE_ENDIAN
#error "headers and tables are read as they lie"
#endif

#define MAGIC "HUTCHLYR"
#define KNOWN_FLAGS (LAYER_FROZEN | LAYER_PARENT_FROZEN | LAYER_UNORDERED | LAYER_WRITTEN)
#define EMPTY_LAYER_BLOCKS (LAYER_ROOT_BLOCK + 1)
#define OPEN_FLAGS (O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* One sector, which a disk writes whole or not at all. */
struct header_sector {
	struct layer_header header;
	uint8_t unused[512 - sizeof(struct layer_header) - sizeof(uint32_t)];
	uint32_t checksum;
};

_Static_assert(sizeof(struct layer_header) == 72, "the header has no padding");

static uint32_t checksum_of(const struct header_sector *sector)
{
	return crc32_update(0, sector, offsetof(struct header_sector, checksum));
}

static uint64_t position(uint32_t block, uint64_t offset)
{
	return (uint64_t)block * LAYER_BLOCK_SIZE + offset;
}

int layer_file_read(const struct layer_file *file, uint32_t block, uint64_t offset, void *data,
		    size_t length, struct error *err)
{
	ssize_t count = fd_pread_all(file->fd, data, length, position(block, offset));

	if (count < 0)
		return error_errno(err, "cannot read %s", file->path);
	return (size_t)count < length ? error_set(err, "%s is truncated", file->path) : 0;
}

int layer_file_write(const struct layer_file *file, uint32_t block, uint64_t offset,
		     const void *data, size_t length, struct error *err)
{
	if (fd_pwrite_all(file->fd, data, length, position(block, offset)) < 0)
		return error_errno(err, "cannot write %s", file->path);
	return 0;
}

static int check_envelope(const struct header_sector *sector, const char *path, struct error *err)
{
	if (memcmp(sector->header.magic, MAGIC, sizeof(sector->header.magic)) != 0)
		return error_set(err, "%s is not a layer", path);
	if (sector->checksum != checksum_of(sector))
		return error_set(err, "%s is damaged: its header fails its checksum", path);
	if (sector->header.version != LAYER_VERSION)
		return error_set(err, "%s has format version %u, and this release knows only %d",
				 path, sector->header.version, LAYER_VERSION);
	return 0;
}

static bool is_possible(const struct layer_header *header)
{
	return !(header->flags & ~KNOWN_FLAGS) && header->disk_size <= LAYER_DISK_SIZE_MAX &&
	       header->first >= 1 && header->first <= header->last && header->last < UINT32_MAX &&
	       header->blocks >= EMPTY_LAYER_BLOCKS && header->blocks < LAYER_ZEROES;
}

static int read_header(struct layer_file *file, uint64_t size, struct error *err)
{
	uint64_t blocks = MIN(size / LAYER_BLOCK_SIZE, LAYER_ZEROES - 1);
	struct header_sector sector = { 0 };

	if (layer_file_read(file, 0, 0, &sector, MIN(size, sizeof(sector)), err) < 0 ||
	    check_envelope(&sector, file->path, err) < 0)
		return -1;
	if (!is_possible(&sector.header))
		return error_set(err, "%s is damaged: its header is impossible", file->path);
	if (blocks < sector.header.blocks)
		return error_set(err, "%s is truncated: it has %ju of its %ju bytes", file->path,
				 (uintmax_t)size, (uintmax_t)position(sector.header.blocks, 0));
	file->header = sector.header;
	file->blocks =
		file->header.flags & LAYER_UNORDERED ? (uint32_t)blocks : file->header.blocks;
	return 0;
}

static int create(struct layer_file *file)
{
	int fd = open(file->path, O_RDWR | O_CREAT | O_EXCL | OPEN_FLAGS, 0666);
	char copy[PATH_MAX];

	text_copy(copy, sizeof(copy), file->path);
	if (fd >= 0)
		file->folder_fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd;
}

/* A file system that has no locks at all is no reason to refuse a file. */
int layer_file_lock(const struct layer_file *file, struct error *err)
{
	bool is_writer = file->lock_fd >= 0;

	if (flock(is_writer ? file->lock_fd : file->fd,
		  (is_writer ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0 ||
	    errno != EWOULDBLOCK)
		return 0;
	if (is_writer)
		return error_set(err, "%s is in use: a top layer cannot be shared", file->path);
	return error_set(err, "%s is in use as a top layer", file->path);
}

void layer_file_unlock(const struct layer_file *file)
{
	flock(file->lock_fd, LOCK_UN);
}

void layer_file_share(struct layer_file *file)
{
	close_fd(&file->folder_fd);
	close_fd(&file->lock_fd);
	flock(file->fd, LOCK_SH | LOCK_NB);
}

static int open_locked(struct layer_file *file, bool to_write, struct error *err)
{
	file->fd = open(file->path, (to_write ? O_RDWR : O_RDONLY) | OPEN_FLAGS);
	if (file->fd < 0 && errno == ENOENT && to_write)
		file->fd = create(file);
	if (file->fd >= 0 && to_write)
		file->lock_fd = open(file->path, O_RDWR | OPEN_FLAGS);
	/* io_uring would take O_NONBLOCK as a wish to fail rather than wait for the disk. */
	if (file->fd < 0 || (to_write && file->lock_fd < 0) || fcntl(file->fd, F_SETFL, 0) < 0)
		return error_errno(err, "cannot open layer %s%s", file->path,
				   to_write ? " for writing" : "");
	if (layer_file_lock(file, err) == 0)
		return 0;
	/* Even if it was made here, it is someone else's now. */
	close_fd(&file->folder_fd);
	return -1;
}

/* Whoever tries to write to it has the wrong file, whether or not its lock or its mode let them. */
static int refuse_if_frozen(const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | OPEN_FLAGS);
	struct header_sector sector;

	if (fd_pread_all(fd, &sector, sizeof(sector), 0) == sizeof(sector) &&
	    sector.checksum == checksum_of(&sector) && sector.header.flags & LAYER_FROZEN)
		return error_set(err, "%s is frozen: name a new top layer to lie on it", path);
	return 0;
}

int layer_file_open(struct layer_file *file, const char *path, bool to_write, struct error *err)
{
	struct stat info;

	*file = (struct layer_file){ LAYER_FILE_CLOSED, .path = strdup(path) };
	if (!file->path)
		return error_errno(err, "cannot open layer %s", path);

	int locked = open_locked(file, to_write, err);

	if ((to_write && refuse_if_frozen(path, err) < 0) || locked < 0)
		return -1;
	if (fstat(file->fd, &info) < 0)
		return error_errno(err, "cannot examine layer %s", path);
	if (!S_ISREG(info.st_mode))
		return error_set(err, "%s is not a regular file", path);
	return to_write && info.st_size == 0 ? 0 : read_header(file, (uint64_t)info.st_size, err);
}

/* File systems and partition tables keep their identity, and a time of last use, at either end. */
int layer_file_identify_base(struct layer_file *file, struct error *err)
{
	uint64_t size = file->header.disk_size;
	uint8_t ends[2 * LAYER_BLOCK_SIZE];
	size_t length = MIN(size, LAYER_BLOCK_SIZE);

	if (layer_file_read(file, 0, 0, ends, length, err) < 0 ||
	    layer_file_read(file, 0, size - length, ends + length, length, err) < 0)
		return -1;
	file->header.id = (struct layer_id){ size, crc32_update(0, ends, 2 * length) };
	return 0;
}

int layer_file_from_base(struct layer_file *file, int fd, const char *path, struct error *err)
{
	off_t size = lseek(fd, 0, SEEK_END);

	*file = (struct layer_file){
		.fd = fd,
		.lock_fd = -1,
		.folder_fd = -1,
		.path = strdup(path),
		.header = { .flags = LAYER_FROZEN, .disk_size = (uint64_t)size },
	};
	if (size < 0 || !file->path)
		return error_errno(err, "cannot find the size of %s", path);
	return 0;
}

void layer_file_close(struct layer_file *file)
{
	close_fd(&file->fd);
	close_fd(&file->lock_fd);
	close_fd(&file->folder_fd);
	free(take_pointer(&file->path));
}

void layer_file_discard(struct layer_file *file)
{
	if (file->folder_fd >= 0 || ftruncate(file->fd, 0) < 0)
		unlink(file->path);
	layer_file_close(file);
}

static struct header_sector seal(const struct layer_header *header)
{
	struct header_sector sector = { .header = *header };

	sector.checksum = checksum_of(&sector);
	return sector;
}

int layer_file_format(struct layer_file *file, const struct layer_header *parent, bool is_ordered,
		      struct error *err)
{
	union {
		struct header_sector sector;
		uint8_t bytes[EMPTY_LAYER_BLOCKS * LAYER_BLOCK_SIZE];
	} contents = { .bytes = { 0 } };
	struct layer_header header = {
		.magic = MAGIC,
		.version = LAYER_VERSION,
		.flags = (parent->flags & LAYER_FROZEN ? LAYER_PARENT_FROZEN : 0) |
			 (is_ordered ? 0 : LAYER_UNORDERED),
		.disk_size = parent->disk_size,
		.parent = parent->id,
		.first = parent->last + 1,
		.last = parent->last + 1,
		.blocks = EMPTY_LAYER_BLOCKS,
	};

	if (!is_possible(&header))
		return error_set(err, "cannot make layer %s: its disk is over 4 TiB", file->path);
	random_fill(&header.id, sizeof(header.id));
	contents.sector = seal(&header);
	if (layer_file_write(file, 0, 0, &contents, sizeof(contents), err) < 0)
		return -1;
	file->header = header;
	file->blocks = header.blocks;
	return 0;
}

int layer_file_set_header(struct layer_file *file, struct layer_header header, struct error *err)
{
	struct header_sector sector = seal(&header);

	if (layer_file_write(file, 0, 0, &sector, sizeof(sector), err) < 0)
		return -1;
	file->header = header;
	return 0;
}

static int sync_data(const struct layer_file *file, struct error *err)
{
	return fdatasync(file->fd) < 0 ? error_errno(err, "cannot sync %s", file->path) : 0;
}

int layer_file_commit(struct layer_file *file, struct layer_header header, struct error *err)
{
	header.blocks = file->blocks;
	if (sync_data(file, err) < 0)
		return -1;
	/* Not every file system can sync a folder. */
	if (file->folder_fd >= 0 && file->header.blocks == EMPTY_LAYER_BLOCKS)
		fsync(file->folder_fd);
	if (memcmp(&header, &file->header, sizeof(header)) == 0)
		return 0;
	return layer_file_set_header(file, header, err) < 0 ? -1 : sync_data(file, err);
}

/* Returns how many entries it has cleared, or -1. */
static int load_table(struct layer_file *file, uint32_t block, uint32_t *entries, struct error *err)
{
	int cleared = 0;

	if (layer_file_read(file, block, 0, entries, LAYER_BLOCK_SIZE, err) < 0)
		return -1;
	for (uint32_t *entry = entries; entry < entries + LAYER_TABLE_ENTRIES; entry++) {
		uint32_t target = layer_entry_block(*entry);

		if (target >= file->blocks && !(file->header.flags & LAYER_FROZEN)) {
			/* It was never flushed, and a power cut may have lost the block. */
			*entry &= LAYER_ZEROES;
			cleared++;
		} else if (target && (target <= block || target >= file->blocks ||
				      ++file->references > file->blocks)) {
			/* A block comes after the one table that points to it. */
			return error_set(err, "%s is damaged: the table in block %u is impossible",
					 file->path, block);
		}
	}
	return cleared;
}

int layer_file_read_table(struct layer_file *file, uint32_t block,
			  uint32_t entries[LAYER_TABLE_ENTRIES], struct error *err)
{
	return load_table(file, block, entries, err) < 0 ? -1 : 0;
}

static int recover_table(struct layer_file *file, uint32_t block, unsigned int level,
			 struct error *err)
{
	uint32_t entries[LAYER_TABLE_ENTRIES];
	int cleared = load_table(file, block, entries, err);

	if (cleared < 0 ||
	    (cleared && layer_file_write(file, block, 0, entries, sizeof(entries), err) < 0))
		return -1;
	for (unsigned int i = 0; level && i < LAYER_TABLE_ENTRIES; i++)
		if (layer_entry_block(entries[i]) &&
		    recover_table(file, layer_entry_block(entries[i]), level - 1, err) < 0)
			return -1;
	return 0;
}

int layer_file_recover(struct layer_file *file, struct error *err)
{
	int result = recover_table(file, LAYER_ROOT_BLOCK, LAYER_ROOT_LEVEL, err);

	file->references = 0;
	return result;
}
