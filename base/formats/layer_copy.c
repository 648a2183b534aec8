#include "base/formats/layer_copy.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/checked.h"
#include "base/fd.h"
#include "base/staged_file.h"

#define CHUNK_SIZE (256 * KIB)

/* Takes a range of the disk: its bytes, or NULL if they are all zero. */
typedef int sink(void *target, uint64_t offset, const uint8_t *bytes, uint64_t length,
		 struct error *err);

static const uint8_t zero_block[LAYER_BLOCK_SIZE];

static bool starts_with_zeroes(const uint8_t *bytes, size_t length)
{
	return memcmp(bytes, zero_block, MIN(length, sizeof(zero_block))) == 0;
}

/* A discard leaves blocks of zeroes in a layer, and this is where they are dropped. */
static int pour_chunk(const uint8_t *bytes, uint64_t offset, size_t length, sink *take,
		      void *target, struct error *err)
{
	for (size_t start = 0, end = 0; start < length; start = end) {
		bool is_zeroes = starts_with_zeroes(bytes + start, length - start);

		do
			end = MIN(end + LAYER_BLOCK_SIZE, length);
		while (end < length && starts_with_zeroes(bytes + end, length - end) == is_zeroes);
		if (take(target, offset + start, is_zeroes ? NULL : bytes + start, end - start,
			 err))
			return -1;
	}
	return 0;
}

/* Shortens an extent of the base to its first hole, if it starts with one. */
static void find_hole(int fd, struct layer_extent *extent)
{
	off_t data = lseek(fd, (off_t)extent->offset, SEEK_DATA);

	if (data < 0)
		extent->is_zeroes = errno == ENXIO;
	else if ((uint64_t)data > extent->offset)
		*extent = (struct layer_extent){
			.is_zeroes = true,
			.length = MIN(extent->length, (uint64_t)data - extent->offset),
		};
}

static int pour_extent(struct layer_map *map, uint64_t offset, struct layer_extent *extent,
		       uint8_t *chunk, sink *take, void *target, struct error *err)
{
	const struct layer_file *file = &map->files[extent->file];

	if (file->fd < 0)
		return 0;
	if (extent->file == 0)
		find_hole(file->fd, extent);
	if (extent->is_zeroes)
		return take(target, offset, NULL, extent->length, err);
	extent->length = MIN(extent->length, CHUNK_SIZE);
	if (layer_file_read(file, 0, extent->offset, chunk, extent->length, err) < 0)
		return -1;
	return pour_chunk(chunk, offset, extent->length, take, target, err);
}

static int pour(struct layer_map *map, sink *take, void *target, struct error *err)
{
	AUTO_BUF struct buf memory = { 0 };
	uint8_t *chunk = buf_reserve(&memory, CHUNK_SIZE);
	struct layer_extent extent;

	if (!chunk)
		return error_set(err, "cannot copy the layers: out of memory");
	for (uint64_t offset = 0; offset < map->size; offset += extent.length)
		if (layer_map_find(map, offset, map->size - offset, &extent, err) < 0 ||
		    pour_extent(map, offset, &extent, chunk, take, target, err) < 0)
			return -1;
	return 0;
}

static int into_chain(void *chain, uint64_t offset, const uint8_t *bytes, uint64_t length,
		      struct error *err)
{
	struct layer_extent in_place;

	for (uint64_t done = 0; done < length;) {
		struct iovec buffer = { bytes ? (void *)(bytes + done) : NULL, length - done };
		struct iov_cursor data = iov_cursor(&buffer, 1);
		int64_t count = layer_chain_write(chain, offset + done, length - done,
						  bytes ? &data : NULL, &in_place, err);

		if (count == 0) {
			count = (int64_t)MIN(in_place.length, bytes ? length : sizeof(zero_block));
			if (layer_file_write(layer_chain_top(chain), 0, in_place.offset,
					     buffer.iov_base ?: zero_block, (size_t)count, err) < 0)
				return -1;
		}
		if (count < 0)
			return -1;
		done += (uint64_t)count;
	}
	return 0;
}

int layer_copy(struct layer_map *source, struct layer_chain *target, struct error *err)
{
	return pour(source, into_chain, target, err);
}

static int into_image(void *target, uint64_t offset, const uint8_t *bytes, uint64_t length,
		      struct error *err)
{
	const struct staged_file *image = target;

	if (bytes && fd_pwrite_all(image->fd, bytes, length, offset) < 0)
		return error_errno(err, "cannot write %s", image->path);
	return 0;
}

static int write_image(struct layer_map *source, struct staged_file *image, struct error *err)
{
	if (pour(source, into_image, image, err) < 0)
		return -1;
	if (ftruncate(image->fd, (off_t)source->size) < 0 || fsync(image->fd) < 0)
		return error_errno(err, "cannot write %s", image->path);
	return 0;
}

/* The header comes last, so what a killed merge leaves is not taken for a layer. */
static int write_layer(struct layer_map *source, struct staged_file *output, struct error *err)
{
	const struct layer_header *bottom = &source->files[1].header;
	struct layer_header header = source->files[source->depth].header;
	struct layer_file files[] = {
		{ LAYER_FILE_CLOSED },
		{ output->fd, -1, -1, output->path, .blocks = LAYER_ROOT_BLOCK + 1 },
	};
	struct layer_chain target = { { files, 1, source->size }, .is_claimed = true };
	int result = layer_file_write(&files[1], LAYER_ROOT_BLOCK, 0, zero_block, LAYER_BLOCK_SIZE,
				      err) < 0 ?
			     -1 :
			     layer_copy(source, &target, err);

	layer_map_drop(&target.map);
	header.first = bottom->first;
	header.parent = bottom->parent;
	header.flags = (header.flags & LAYER_FROZEN) | (bottom->flags & LAYER_PARENT_FROZEN) |
		       LAYER_WRITTEN;
	return result < 0 ? -1 : layer_file_commit(&files[1], header, err);
}

static int check_output(const char *path, const struct layer_file *replaceable, struct error *err)
{
	struct stat output, input;

	if (stat(path, &output) < 0 || output.st_size == 0)
		return 0;
	if (replaceable && fstat(replaceable->fd, &input) == 0 && input.st_dev == output.st_dev &&
	    input.st_ino == output.st_ino)
		return 0;
	return error_set(err, "%s exists already", path);
}

static int convert(const struct layer_chain_config *config, const char *path, struct error *err)
{
	CLEANUP(staged_close) struct staged_file output = { 0 };
	bool is_merge = config->base_fd < 0;
	struct layer_chain chain;
	int result = -1;

	if (layer_chain_open(&chain, config, err) < 0)
		return -1;
	if (check_output(path, is_merge ? layer_chain_top(&chain) : NULL, err) == 0 &&
	    staged_open(&output, path, err) == 0 &&
	    (is_merge ? write_layer : write_image)(&chain.map, &output, err) == 0)
		result = staged_commit(&output, err);
	layer_chain_close(&chain);
	return result;
}

int layer_merge(const char *const *paths, unsigned int count, const char *output, struct error *err)
{
	if (count == 0)
		return error_set(err, "there is no layer to merge");
	return convert(&(struct layer_chain_config){ -1, NULL, paths, count }, output, err);
}

int layer_flatten(const char *base, const char *const *paths, unsigned int count,
		  const char *output, struct error *err)
{
	int fd = open(base, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, "cannot open the base %s", base);
	return convert(&(struct layer_chain_config){ fd, base, paths, count }, output, err);
}
