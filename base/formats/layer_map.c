#include "base/formats/layer_map.h"

#include <string.h>

#include "base/buf.h"
#include "base/checked.h"

#define BUFFERS_MAX 256

/* One layer's entry, in a table above level 0. */
struct source {
	uint32_t entry;
	uint16_t index;
	uint8_t file;
};

/* Each cell has the entry of the uppermost layer that has one, and that layer as its owner. */
struct layer_table {
	uint32_t entries[LAYER_TABLE_ENTRIES];
	uint8_t owners[LAYER_TABLE_ENTRIES];
	unsigned int level;
	struct buf sources;		/* bottom up: what the children are to be read from */
	struct layer_table *children[]; /* above level 0; NULL until they are needed */
};

/* A cell, and where the top layer has the table that it is in. */
struct place {
	struct layer_table *table;
	unsigned int index;
	uint32_t top_block;
};

static uint64_t cell_size(unsigned int level)
{
	return (uint64_t)LAYER_BLOCK_SIZE << (level * LAYER_TABLE_BITS);
}

static unsigned int cell_index(uint64_t offset, unsigned int level)
{
	return offset / cell_size(level) % LAYER_TABLE_ENTRIES;
}

static size_t child_count(const struct layer_map *map, unsigned int level)
{
	return level ? MIN(div_round_up(map->size, cell_size(level)), LAYER_TABLE_ENTRIES) : 0;
}

static void free_table(const struct layer_map *map, struct layer_table *table)
{
	if (!table)
		return;
	for (size_t i = 0; i < child_count(map, table->level); i++)
		free_table(map, table->children[i]);
	buf_free(&table->sources);
	free(table);
}

/* Whatever is read next may be a table that has been counted, so the counts start again. */
static struct layer_table *forget(struct layer_map *map, struct layer_table *table)
{
	free_table(map, table);
	for (unsigned int i = 0; i <= map->depth; i++)
		map->files[i].references = 0;
	return NULL;
}

void layer_map_drop(struct layer_map *map)
{
	map->root = forget(map, map->root);
}

static struct layer_table *new_table(const struct layer_map *map, unsigned int level,
				     struct error *err)
{
	struct layer_table *table =
		calloc(1, sizeof(*table) + child_count(map, level) * sizeof(struct layer_table *));

	if (table)
		table->level = level;
	else
		error_errno(err, "cannot hold the layers' tables");
	return table;
}

/* Lays what one layer's entry for the whole table says over what the table has so far. */
static int overlay(struct layer_map *map, struct layer_table *table, uint8_t file, uint32_t entry,
		   struct error *err)
{
	uint32_t entries[LAYER_TABLE_ENTRIES];

	if (entry & LAYER_ZEROES) {
		ARRAY_FOR_EACH(cell, table->entries)
			*cell = LAYER_ZEROES;
		memset(table->owners, file, sizeof(table->owners));
		buf_free(&table->sources);
	}
	if (!layer_entry_block(entry))
		return 0;
	if (layer_file_read_table(&map->files[file], layer_entry_block(entry), entries, err) < 0)
		return -1;
	for (uint16_t i = 0; i < LAYER_TABLE_ENTRIES; i++) {
		if (!entries[i])
			continue;
		if (table->level)
			buf_append(&table->sources, &(struct source){ entries[i], i, file },
				   sizeof(struct source));
		table->entries[i] = entries[i];
		table->owners[i] = file;
	}
	return table->sources.failed ? error_errno(err, "cannot hold the layers' tables") : 0;
}

static struct layer_table *root_of(struct layer_map *map, struct error *err)
{
	if (map->root)
		return map->root;

	struct layer_table *root = new_table(map, LAYER_ROOT_LEVEL, err);

	for (unsigned int file = 1; root && file <= map->depth; file++)
		if (overlay(map, root, (uint8_t)file, LAYER_ROOT_BLOCK, err) < 0)
			return forget(map, root);
	return map->root = root;
}

static int fill_child(struct layer_map *map, const struct place *at, struct layer_table *child,
		      struct error *err)
{
	const struct layer_table *parent = at->table;
	const struct source *sources = (const struct source *)parent->sources.data;

	/* The cell may have been masked since its sources were listed. */
	if (!layer_entry_block(parent->entries[at->index]))
		return overlay(map, child, parent->owners[at->index], parent->entries[at->index],
			       err);
	for (size_t i = 0; i < parent->sources.length / sizeof(*sources); i++)
		if (sources[i].index == at->index &&
		    overlay(map, child, sources[i].file, sources[i].entry, err) < 0)
			return -1;
	return 0;
}

static struct layer_table *child_of(struct layer_map *map, const struct place *at,
				    struct error *err)
{
	struct layer_table **link = &at->table->children[at->index];

	if (*link)
		return *link;

	struct layer_table *child = new_table(map, at->table->level - 1, err);

	if (child && fill_child(map, at, child, err) < 0)
		return forget(map, child);
	return *link = child;
}

static uint32_t block_at(const struct layer_table *table, unsigned int index)
{
	return layer_entry_block(table->entries[index]);
}

static bool is_stored_in_top(const struct layer_map *map, const struct layer_table *table,
			     unsigned int index)
{
	return table->owners[index] == map->depth && block_at(table, index);
}

/* Whether the cell `step` after the first goes on where the one before it stops. */
static bool continues(const struct layer_table *table, unsigned int first, unsigned int step)
{
	uint32_t block = block_at(table, first);

	if (first + step == LAYER_TABLE_ENTRIES ||
	    table->owners[first + step] != table->owners[first])
		return false;
	return block_at(table, first + step) == (block ? block + step : 0);
}

int layer_map_find(struct layer_map *map, uint64_t offset, uint64_t length,
		   struct layer_extent *extent, struct error *err)
{
	struct place at = { .table = root_of(map, err) };

	for (; at.table; at.table = child_of(map, &at, err)) {
		at.index = cell_index(offset, at.table->level);
		if (at.table->level == 0 || !block_at(at.table, at.index))
			break;
	}
	if (!at.table)
		return -1;

	uint64_t size = cell_size(at.table->level), skipped = offset % size;
	uint64_t block = block_at(at.table, at.index);
	unsigned int cells = 1, file = at.table->owners[at.index];

	while (cells * size < skipped + length && continues(at.table, at.index, cells))
		cells++;
	*extent = (struct layer_extent){
		.file = file,
		.is_zeroes = file && !block,
		.offset = file ? block * LAYER_BLOCK_SIZE + skipped : offset,
		.length = MIN(length, cells * size - skipped),
	};
	return 0;
}

/*
 * Points a run of cells to consecutive blocks of the top layer, or with block 0 masks them. A cell
 * that was masked keeps the flag, as that is what is left of it if its block is never committed.
 */
static int set_cells(struct layer_map *map, const struct place *at, unsigned int count,
		     uint32_t block, struct error *err)
{
	struct layer_table *table = at->table;
	uint32_t entries[LAYER_TABLE_ENTRIES];

	for (unsigned int i = 0; i < count; i++) {
		bool is_own = table->owners[at->index + i] == map->depth;
		uint32_t flag = is_own ? table->entries[at->index + i] & LAYER_ZEROES : 0;

		entries[i] = block ? (block + i) | flag : LAYER_ZEROES;
	}
	if (layer_file_write(&map->files[map->depth], at->top_block, at->index * sizeof(*entries),
			     entries, count * sizeof(*entries), err) < 0)
		return -1;
	memcpy(&table->entries[at->index], entries, count * sizeof(*entries));
	memset(&table->owners[at->index], (int)map->depth, count);
	return 0;
}

/* Appends whole blocks to the top layer, and only then points to them. */
static int store(struct layer_map *map, const struct place *at, struct iov_cursor data,
		 struct error *err)
{
	struct layer_file *top = &map->files[map->depth];
	uint32_t block = top->blocks, count = (uint32_t)(data.left / LAYER_BLOCK_SIZE);
	off_t offset = (off_t)block * LAYER_BLOCK_SIZE;
	struct iovec buffers[BUFFERS_MAX];

	if (count >= LAYER_ZEROES - block)
		return error_set(err, "%s is damaged: it has more blocks than its disk", top->path);
	while (data.left) {
		int buffer_count = (int)iov_export(data, buffers, ARRAY_SIZE(buffers));
		ssize_t done = TEMP_FAILURE_RETRY(pwritev(top->fd, buffers, buffer_count, offset));

		if (done < 0)
			return error_errno(err, "cannot write %s", top->path);
		iov_skip(&data, (size_t)done);
		offset += done;
	}
	top->blocks += count;
	return set_cells(map, at, count, block, err);
}

/* Goes down to the cell of that level, and gives the top layer the tables that it lacks. */
static int descend(struct layer_map *map, uint64_t offset, unsigned int level, struct place *at,
		   struct error *err)
{
	static uint8_t empty_table[LAYER_BLOCK_SIZE];
	struct iovec empty = { empty_table, sizeof(empty_table) };
	struct layer_table *table = root_of(map, err);
	uint32_t top_block = LAYER_ROOT_BLOCK;

	while (table) {
		*at = (struct place){ table, cell_index(offset, table->level), top_block };
		if (table->level <= level)
			return 0;
		table = child_of(map, at, err);
		if (table && !is_stored_in_top(map, at->table, at->index) &&
		    store(map, at, iov_cursor(&empty, 1), err) < 0)
			break;
		top_block = block_at(at->table, at->index);
	}
	return -1;
}

/* How many cells from here on fit in `length`, before one that the top layer has stored. */
static unsigned int count_free(const struct layer_map *map, const struct place *at, uint64_t length)
{
	uint64_t limit = MIN(length / cell_size(at->table->level), LAYER_TABLE_ENTRIES - at->index);
	unsigned int count = 0;

	while (count < limit && !is_stored_in_top(map, at->table, at->index + count))
		count++;
	return count;
}

int64_t layer_map_add(struct layer_map *map, uint64_t offset, struct iov_cursor data,
		      struct error *err)
{
	struct place at;

	if (descend(map, offset, 0, &at, err) < 0)
		return -1;
	data.left = (size_t)count_free(map, &at, data.left) * LAYER_BLOCK_SIZE;
	return store(map, &at, data, err) < 0 ? -1 : (int64_t)data.left;
}

/* Masks at the highest level that it can, so that discarding a whole disk takes a few entries. */
int64_t layer_map_mask(struct layer_map *map, uint64_t offset, uint64_t length, struct error *err)
{
	unsigned int count;
	struct place at;

	for (unsigned int level = LAYER_ROOT_LEVEL;; level--) {
		if (descend(map, offset, level, &at, err) < 0)
			return -1;
		count = is_aligned(offset, cell_size(level)) ? count_free(map, &at, length) : 0;
		if (count || level == 0)
			break;
	}
	if (set_cells(map, &at, count, 0, err) < 0)
		return -1;
	for (unsigned int i = 0; at.table->level && i < count; i++)
		free_table(map, take_pointer(&at.table->children[at.index + i]));
	return (int64_t)(count * cell_size(at.table->level));
}
