#include "base/formats/layer_freeze.h"

#include <stdlib.h>

#include "base/formats/layer_copy.h"
#include "base/log.h"

int layer_freeze_open(struct layer_file *next, const char *path, struct error *err)
{
	if (layer_file_open(next, path, true, err) == 0) {
		if (next->blocks == 0)
			return 0;
		error_set(err, "%s exists already: a new top layer needs a new file", path);
	}
	layer_file_close(next);
	return -1;
}

int layer_freeze_prepare(struct layer_chain *chain, struct layer_file *next, struct error *err)
{
	struct layer_map *map = &chain->map;

	if (map->depth == LAYERS_MAX)
		return error_set(err, "a disk can have at most %d layers: merge some", LAYERS_MAX);

	struct layer_file *files = reallocarray(map->files, map->depth + 2, sizeof(*files));

	if (!files)
		return error_errno(err, "cannot add layer %s", next->path);
	map->files = files;

	struct layer_file *old = layer_chain_top(chain);

	/* Until it is written to it has never been synced, and a power cut could leave it empty. */
	if (map->depth && !(old->header.flags & LAYER_WRITTEN) &&
	    layer_file_commit(old, old->header, err) < 0)
		return -1;
	if (layer_file_format(next, &old->header, chain->access == LAYER_DURABLE, err))
		return -1;
	return layer_file_commit(next, next->header, err);
}

int layer_freeze_switch(struct layer_chain *chain, struct layer_file *next, struct layer_pin *pin,
			struct error *err)
{
	struct layer_file *old = layer_chain_top(chain);
	struct layer_header header = next->header;

	if (chain->map.depth == 0 && layer_file_identify_base(old, err) < 0)
		return -1;
	header.parent = old->header.id;
	if (layer_file_set_header(next, header, err) < 0)
		return -1;
	*pin = layer_chain_pin(chain, true);
	chain->map.files[++chain->map.depth] = *next;
	return 0;
}

int layer_freeze_sync(struct layer_chain *chain, struct error *err)
{
	struct layer_file *old = layer_chain_top(chain) - 1;

	return layer_file_commit(old, old->header, err);
}

int layer_freeze_seal(struct layer_chain *chain, struct error *err)
{
	for (; chain->unsealed < chain->map.depth; chain->unsealed++) {
		struct layer_file *old = &chain->map.files[chain->unsealed];
		struct layer_header frozen = old->header, above = old[1].header;

		frozen.flags = (frozen.flags | LAYER_FROZEN) & ~LAYER_UNORDERED;
		above.flags |= LAYER_PARENT_FROZEN;
		if (layer_file_commit(old, frozen, err) < 0 ||
		    layer_file_set_header(old + 1, above, err) < 0)
			return -1;
	}
	return 0;
}

void layer_freeze_share(const struct layer_chain *chain)
{
	for (unsigned int i = 1; i < chain->unsealed; i++)
		if (chain->map.files[i].lock_fd >= 0)
			layer_file_share(&chain->map.files[i]);
}

/*
 * The old top keeps its revision, and the new one hides every block that changes. So wherever this
 * stops, the two are still a chain, with the same contents.
 */
static int fold(struct layer_chain *chain, struct error *err)
{
	struct layer_file files[] = { { LAYER_FILE_CLOSED }, *layer_chain_top(chain) };
	struct layer_map source = { .files = files, .depth = 1, .size = chain->map.size };
	struct layer_chain rest = *chain;

	rest.map.depth--;
	rest.is_claimed = true;

	int result = layer_copy(&source, &rest, err);

	layer_map_drop(&source);
	layer_map_drop(&rest.map);
	return result < 0 ? -1 : layer_chain_flush(&rest, err);
}

int layer_freeze_undo(struct layer_chain *chain, struct error *err)
{
	struct layer_file *top = layer_chain_top(chain);
	bool is_written = top->header.flags & LAYER_WRITTEN;

	if (top[-1].header.flags & LAYER_FROZEN && (is_written || chain->map.depth > 1))
		return error_set(err, "%s is frozen", top[-1].path);
	layer_map_drop(&chain->map);
	if (is_written && (layer_chain_flush(chain, err) < 0 || fold(chain, err) < 0))
		return -1;
	layer_file_discard(top);
	chain->map.depth--;
	chain->is_claimed = false;
	if (is_written && layer_chain_claim(chain, err) < 0)
		log_warn("%s", err->message); /* the next write tries again */
	return 0;
}
