/* Copying what layers hold into another layer, or into a raw image. */
#pragma once

#include "base/formats/layer_chain.h"

/* Writes everything that the source's layers decide, and nothing of its base. */
MUST_CHECK int layer_copy(struct layer_map *source, struct layer_chain *target, struct error *err);

/*
 * These two change no input, and make their output appear whole or not at all. It must be missing
 * or empty; that of a merge may also be the last of the layers.
 */

/* One layer that can stand wherever this run of layers, given bottom up, could. */
MUST_CHECK int layer_merge(const char *const *paths, unsigned int count, const char *output,
			   struct error *err);
/* A sparse raw image of the whole disk. */
MUST_CHECK int layer_flatten(const char *base, const char *const *paths, unsigned int count,
			     const char *output, struct error *err);
