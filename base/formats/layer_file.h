/* One layer of a disk: a header, a tree of tables, and blocks. docs/layers.md has the format. */
#pragma once

#include "base/error.h"

#define LAYER_VERSION 1
#define LAYER_BLOCK_SIZE 4096
#define LAYER_TABLE_BITS 10
#define LAYER_TABLE_ENTRIES 1024
#define LAYER_ROOT_BLOCK 1
#define LAYER_ROOT_LEVEL 2 /* the entries of level 0 point to data */
#define LAYER_DISK_SIZE_MAX (4096 * GIB)

/* An entry is a block's number, or 0. With this flag, what the layer does not hold is zeroes. */
#define LAYER_ZEROES UINT32_C(0x80000000)

static inline uint32_t layer_entry_block(uint32_t entry)
{
	return entry & ~LAYER_ZEROES;
}

enum {
	LAYER_FROZEN = 1 << 0,
	LAYER_PARENT_FROZEN = 1 << 1,
	LAYER_UNORDERED = 1 << 2, /* it counts up to the end of the file, and not only `blocks` */
	LAYER_WRITTEN = 1 << 3,
};

/* Both halves are random. A base has its size and a checksum in their place. */
struct layer_id {
	uint64_t file;
	uint64_t revision; /* replaced before a layer that has been opened is first changed */
};

struct layer_header {
	char magic[8];
	uint32_t version;
	uint32_t flags;
	uint64_t disk_size;
	struct layer_id id;
	struct layer_id parent;
	uint32_t first; /* the generations that it stands for: a base is 0, and a merge has many */
	uint32_t last;
	uint32_t blocks; /* this many are known to have reached the disk */
	uint32_t unused;
};

struct layer_file {
	int fd;
	int lock_fd;   /* a writer's: io_uring may hold on to `fd` for a while after a kill */
	int folder_fd; /* of a new file, so that its name is synced with it; or -1 */
	char *path;
	struct layer_header header;
	uint32_t blocks;     /* in use; the next to be added has this number */
	uint32_t references; /* to blocks, in the tables that have been read */
};

#define LAYER_FILE_CLOSED .fd = -1, .lock_fd = -1, .folder_fd = -1

/*
 * A reader shares the file with other readers, and a writer has it alone. To a writer, a file that
 * is missing or empty is a new layer, which has no blocks, and a frozen one is refused. Close the
 * file even after a failure.
 */
MUST_CHECK int layer_file_open(struct layer_file *file, const char *path, bool to_write,
			       struct error *err);
/* A writer may let go of the file for a moment, to let its successor open it. */
MUST_CHECK int layer_file_lock(const struct layer_file *file, struct error *err);
void layer_file_unlock(const struct layer_file *file);
/* Turns a writer into a reader. */
void layer_file_share(struct layer_file *file);

/* Gives a raw image the header of a frozen generation 0. Takes over the descriptor. */
MUST_CHECK int layer_file_from_base(struct layer_file *file, int fd, const char *path,
				    struct error *err);
/* Brings that header up to date with the image. */
MUST_CHECK int layer_file_identify_base(struct layer_file *file, struct error *err);
void layer_file_close(struct layer_file *file);
/* Closes a new layer and takes it away, or empties it if it was an empty file before. */
void layer_file_discard(struct layer_file *file);

/* Makes it a layer that holds nothing, and lies on `parent`. */
MUST_CHECK int layer_file_format(struct layer_file *file, const struct layer_header *parent,
				 bool is_ordered, struct error *err);
/* Checks every table, and clears what points past the blocks in use, so that they can be added. */
MUST_CHECK int layer_file_recover(struct layer_file *file, struct error *err);
/* Neither syncs nor counts blocks. */
MUST_CHECK int layer_file_set_header(struct layer_file *file, struct layer_header header,
				     struct error *err);
/* Makes the blocks durable, and only then this header, with a count of them. */
MUST_CHECK int layer_file_commit(struct layer_file *file, struct layer_header header,
				 struct error *err);

/* Every entry that it returns points to a block in use. Read each table once at most. */
MUST_CHECK int layer_file_read_table(struct layer_file *file, uint32_t block,
				     uint32_t entries[LAYER_TABLE_ENTRIES], struct error *err);
/* `offset` is in bytes, from the start of the block. */
MUST_CHECK int layer_file_read(const struct layer_file *file, uint32_t block, uint64_t offset,
			       void *data, size_t length, struct error *err);
MUST_CHECK int layer_file_write(const struct layer_file *file, uint32_t block, uint64_t offset,
				const void *data, size_t length, struct error *err);
