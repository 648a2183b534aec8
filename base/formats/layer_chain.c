#include "base/formats/layer_chain.h"

#include <string.h>

#include "base/checked.h"
#include "base/cleanup.h"
#include "base/random.h"

static bool is_same(struct layer_id a, struct layer_id b)
{
	return a.file == b.file && a.revision == b.revision;
}

/* Whether `file` is what `user` was made from. */
static int check_pin(struct layer_pin pin, const struct layer_file *file, const char *user,
		     struct error *err)
{
	const struct layer_header *header = &file->header;

	if (is_same(pin.id, header->id) && (!pin.is_frozen || header->flags & LAYER_FROZEN))
		return 0;
	if (is_same(pin.id, header->id))
		return error_set(err, "%s is a copy from before it was frozen for %s", file->path,
				 user);
	if (header->last == 0)
		return error_set(err, "%s was not made from the base %s, or that has been changed",
				 user, file->path);
	if (pin.id.file == header->id.file)
		return error_set(err, "%s has been written to since %s was made, or is an old copy",
				 file->path, user);
	return error_set(err, "%s was not made from %s, which belongs to another chain or moment",
			 user, file->path);
}

static int check_order(const struct layer_map *map, struct error *err)
{
	for (const struct layer_file *file = map->files + 2; file <= map->files + map->depth;
	     file++)
		if (file->blocks && file->header.first <= file[-1].header.last)
			return error_set(err,
					 "the layers are out of order: %s, of generation %u, "
					 "cannot lie on %s, of generation %u",
					 file->path, file->header.first, file[-1].path,
					 file[-1].header.last);
	return 0;
}

static int check_link(const struct layer_file *lower, const struct layer_file *upper,
		      struct error *err)
{
	const struct layer_header *header = &upper->header;
	struct layer_pin pin = { header->parent, header->flags & LAYER_PARENT_FROZEN };

	if (header->first != lower->header.last + 1)
		return error_set(err, "a layer is missing between %s and %s: generation %u",
				 lower->path, upper->path, lower->header.last + 1);
	if (check_pin(pin, lower, upper->path, err) < 0)
		return -1;
	if (header->disk_size != lower->header.disk_size)
		return error_set(err, "%s is damaged: its disk is not the size of that of %s",
				 upper->path, lower->path);
	return 0;
}

static int check_links(const struct layer_map *map, struct error *err)
{
	if (check_order(map, err) < 0)
		return -1;
	for (unsigned int i = map->files[0].fd < 0 ? 2 : 1; i <= map->depth; i++)
		if (map->files[i].blocks && check_link(&map->files[i - 1], &map->files[i], err) < 0)
			return -1;
	return 0;
}

/* The pinned file is the top, or lies just under a top that has never been written to. */
static int check_pinned(const struct layer_chain *chain, struct layer_pin pin, struct error *err)
{
	const struct layer_file *top = layer_chain_top(chain);
	bool is_writable = chain->access != LAYER_READ_ONLY;

	if (is_same(pin.id, (struct layer_id){ 0 }))
		return 0;
	if (is_writable && chain->map.depth == 0)
		return error_set(err, "the snapshot needs its layers, and a new top layer on them");
	if (!is_writable || pin.id.file == top->header.id.file)
		return check_pin(pin, top, "the snapshot", err);
	if (check_pin(pin, top - 1, "the snapshot", err) < 0)
		return -1;
	if (top->header.flags & LAYER_WRITTEN)
		return error_set(err, "%s has been written to since the snapshot", top->path);
	return 0;
}

static int open_files(struct layer_chain *chain, const struct layer_chain_config *config,
		      struct error *err)
{
	struct layer_map *map = &chain->map;

	map->files[0] = (struct layer_file){ LAYER_FILE_CLOSED };
	if (config->base_fd >= 0 &&
	    (layer_file_from_base(map->files, config->base_fd, config->base_path, err) < 0 ||
	     layer_file_identify_base(map->files, err) < 0))
		return -1;
	if (config->count > LAYERS_MAX)
		return error_set(err, "a disk can have at most %d layers", LAYERS_MAX);
	while (map->depth < config->count) {
		const char *path = config->paths[map->depth++];
		bool to_write = map->depth == config->count && config->access != LAYER_READ_ONLY;

		if (layer_file_open(&map->files[map->depth], path, to_write, err) < 0)
			return -1;
	}
	map->size = map->files[config->base_fd < 0 ? map->depth : 0].header.disk_size;
	return 0;
}

static int ready_top(struct layer_chain *chain, struct error *err)
{
	struct layer_file *top = layer_chain_top(chain);

	if (chain->access == LAYER_READ_ONLY || chain->map.depth == 0)
		return 0;
	if (top->blocks)
		return layer_file_recover(top, err);
	if (layer_file_format(top, &top[-1].header, chain->access == LAYER_DURABLE, err) == 0)
		return 0;
	layer_file_discard(top);
	return -1;
}

int layer_chain_open(struct layer_chain *chain, const struct layer_chain_config *config,
		     struct error *err)
{
	*chain = (struct layer_chain){
		.map.files = calloc(config->count + 1, sizeof(struct layer_file)),
		.access = config->access,
		.unsealed = config->count,
	};
	if (!chain->map.files) {
		close_fd(&(int){ config->base_fd });
		return error_errno(err, "cannot open the layers");
	}
	if (open_files(chain, config, err) == 0 && check_links(&chain->map, err) == 0 &&
	    check_pinned(chain, config->pin, err) == 0 && ready_top(chain, err) == 0)
		return 0;
	if (layer_chain_top(chain)->folder_fd >= 0)
		layer_file_discard(layer_chain_top(chain));
	layer_chain_close(chain);
	return -1;
}

void layer_chain_close(struct layer_chain *chain)
{
	layer_map_drop(&chain->map);
	for (unsigned int i = 0; i <= chain->map.depth; i++)
		layer_file_close(&chain->map.files[i]);
	free(take_pointer(&chain->map.files));
}

/* This also makes what recovery cleared durable, before those blocks are used again. */
int layer_chain_claim(struct layer_chain *chain, struct error *err)
{
	struct layer_file *top = layer_chain_top(chain);
	struct layer_header header = top->header;
	bool is_durable = chain->access == LAYER_DURABLE;

	if (chain->is_claimed || chain->map.depth == 0)
		return 0;
	random_fill(&header.id.revision, sizeof(header.id.revision));
	header.flags &= ~LAYER_UNORDERED;
	header.flags |= LAYER_WRITTEN | (is_durable ? 0 : LAYER_UNORDERED);
	if ((is_durable ? layer_file_commit : layer_file_set_header)(top, header, err) < 0)
		return -1;
	chain->is_claimed = true;
	return 0;
}

struct layer_pin layer_chain_pin(struct layer_chain *chain, bool is_frozen)
{
	chain->is_claimed = false;
	return (struct layer_pin){ layer_chain_top(chain)->header.id, is_frozen };
}

/* A write to a part of a block that the top lacks: the rest of the block comes from below. */
static int64_t write_part(struct layer_chain *chain, uint64_t offset, uint64_t length,
			  const struct iov_cursor *data, struct error *err)
{
	uint64_t start = align_down(offset, LAYER_BLOCK_SIZE);
	size_t count = MIN(length, start + LAYER_BLOCK_SIZE - offset);
	uint8_t block[LAYER_BLOCK_SIZE] = { 0 };
	struct iovec buffer = { block, sizeof(block) };
	struct iov_cursor source = data ? *data : (struct iov_cursor){ 0 };
	struct layer_map *map = &chain->map;
	struct layer_extent old;

	if (layer_map_find(map, start, MIN(map->size - start, sizeof(block)), &old, err) < 0 ||
	    (!old.is_zeroes && count < old.length &&
	     layer_file_read(&map->files[old.file], 0, old.offset, block, old.length, err) < 0))
		return -1;
	if (!iov_read(&source, block + (offset - start), count))
		memset(block + (offset - start), 0, count);
	return layer_map_add(map, start, iov_cursor(&buffer, 1), err) < 0 ? -1 : (int64_t)count;
}

int64_t layer_chain_write(struct layer_chain *chain, uint64_t offset, uint64_t length,
			  const struct iov_cursor *data, struct layer_extent *in_place,
			  struct error *err)
{
	struct layer_map *map = &chain->map;

	if (layer_chain_claim(chain, err) < 0 ||
	    layer_map_find(map, offset, length, in_place, err) < 0)
		return -1;
	if (in_place->is_zeroes && !data)
		return (int64_t)in_place->length;
	if (in_place->file == map->depth && !in_place->is_zeroes)
		return 0;
	if (!is_aligned(offset, LAYER_BLOCK_SIZE) || length < LAYER_BLOCK_SIZE)
		return write_part(chain, offset, length, data, err);
	if (!data)
		return layer_map_mask(map, offset, length, err);

	struct iov_cursor rest = *data;

	return layer_map_add(map, offset, iov_take(&rest, length), err);
}

bool layer_chain_needs_commit(const struct layer_chain *chain)
{
	const struct layer_file *top = layer_chain_top(chain);

	return chain->unsealed < chain->map.depth || top->blocks != top->header.blocks;
}

/* From the bottom up, so that a crash never keeps a write and loses one from before a freeze. */
int layer_chain_flush(struct layer_chain *chain, struct error *err)
{
	struct layer_map *map = &chain->map;

	for (unsigned int i = chain->unsealed; i <= map->depth; i++)
		if (layer_file_commit(&map->files[i], map->files[i].header, err) < 0)
			return -1;
	return 0;
}
