/*
 * Entries of the store that can be made again: blank disks, the default image, and snapshots of
 * guests that have just booted. Each is found by all the inputs that it was made from, which are a
 * JSON object whose "what" is a word for its kind. Only the most recently used are kept.
 */
#pragma once

#include "sandbox/store.h"

/* Stands for the contents of a file, among the inputs. */
MUST_CHECK json_t *cache_identify(const char *path);

/* False if there is none, or if one of its files has changed since it was published. */
MUST_CHECK bool cache_find(struct entry *entry, const json_t *inputs);
/* Takes the place of any that has the same inputs. */
MUST_CHECK int cache_publish(struct entry *draft, json_t *inputs, struct error *err);

/* Finds one, or has `make` fill in a draft. */
typedef int cache_maker(struct entry *draft, const json_t *inputs, struct error *err);

MUST_CHECK int cache_obtain(struct entry *entry, json_t *inputs, cache_maker *make,
			    struct error *err);

/* Removes those with this "image_id" among their inputs. */
void cache_forget_image(const char *id);
