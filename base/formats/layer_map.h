/*
 * Which file holds each block of a disk. The layers' tables are laid over one another into a single
 * tree, so a look-up takes three steps at any depth. A table is read when its part of the disk is
 * first used, from the layers that wrote there, and is then kept. Changes go to the top layer, and
 * are in its file by the time that a call returns.
 */
#pragma once

#include "base/formats/layer_file.h"
#include "base/iov.h"

#define LAYERS_MAX 255

struct layer_map {
	struct layer_file *files; /* the base, and then the layers from the bottom up */
	unsigned int depth;	  /* the number of layers, and so the index of the top */
	uint64_t size;
	struct layer_table *root;
};

/* A part of the disk that is stored in one piece. */
struct layer_extent {
	unsigned int file; /* the index of the one that decides its contents */
	bool is_zeroes;	   /* and so has no offset */
	uint64_t offset;
	uint64_t length;
};

/* Forgets the tables, which are read again as they are needed. */
void layer_map_drop(struct layer_map *map);

/* Ranges are in bytes, lie within the disk, and are not empty. This finds how one starts. */
MUST_CHECK int layer_map_find(struct layer_map *map, uint64_t offset, uint64_t length,
			      struct layer_extent *extent, struct error *err);

/*
 * These two take whole blocks, the first of which is not stored in the top layer. They stop before
 * one that is, or sooner, and return how many bytes they have done.
 */
MUST_CHECK int64_t layer_map_add(struct layer_map *map, uint64_t offset, struct iov_cursor data,
				 struct error *err);
MUST_CHECK int64_t layer_map_mask(struct layer_map *map, uint64_t offset, uint64_t length,
				  struct error *err);
