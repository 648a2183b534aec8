/*
 * The metadata. One thread writes it and any may read it: a write replaces the whole document, and
 * no document changes once it is in the store. The keys of its objects are in order.
 */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "base/error.h"

/* Set the limit, and zero the rest. */
struct mmds_store {
	size_t size_max; /* of the document, as compact JSON */
	pthread_mutex_t lock;
	json_t *document; /* NULL until the first put */
};

void mmds_store_destroy(struct mmds_store *store);

/* If these fail they change nothing. The error's code is EFBIG if the result is over the limit. */
MUST_CHECK int mmds_store_put(struct mmds_store *store, json_t *document, struct error *err);
/* A merge patch, as in RFC 7396. */
MUST_CHECK int mmds_store_patch(struct mmds_store *store, json_t *patch, struct error *err);

/*
 * A new reference to what a JSON Pointer (RFC 6901) names, or NULL. Spare slashes are ignored, and
 * an empty store holds null.
 */
MUST_CHECK json_t *mmds_store_get(struct mmds_store *store, const char *pointer);

/* Jansson's flags for writing a value compactly, and 0.1 as such and not with 17 digits. */
size_t mmds_dump_flags(json_t *value);
