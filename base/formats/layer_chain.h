/*
 * A disk that is a read-only base with layers on it, of which the top one takes the writes.
 *
 * A block is appended to the top layer when it is first written, and stays where it is from then
 * on. The chain does the appending. Reading, and changing a block in place, are left to the caller,
 * so that it may do them asynchronously. One thread at a time may use a chain.
 */
#pragma once

#include "base/formats/layer_map.h"

enum layer_access {
	LAYER_READ_ONLY,
	LAYER_UNSAFE,  /* every write survives the process, and nothing is sure to survive the host
			*/
	LAYER_DURABLE, /* what has been flushed survives both */
};

/* The contents of a chain at one moment. All zeroes stands for any. */
struct layer_pin {
	struct layer_id id;
	bool is_frozen;
};

struct layer_chain {
	struct layer_map map;
	enum layer_access access;
	unsigned int unsealed; /* the lowest file that this chain may have changed */
	bool is_claimed;       /* the top's revision is known to nobody else */
};

struct layer_chain_config {
	int base_fd; /* which the chain takes over; -1 for layers that need not start at a base */
	const char *base_path;
	const char *const *paths; /* bottom up */
	unsigned int count;
	enum layer_access access; /* to the last, which is made if it is missing or empty */
	struct layer_pin pin;
};

/* Refuses files that do not belong together. With no layers, the base is the top. */
MUST_CHECK int layer_chain_open(struct layer_chain *chain, const struct layer_chain_config *config,
				struct error *err);
/* Does not flush. */
void layer_chain_close(struct layer_chain *chain);

static inline struct layer_file *layer_chain_top(const struct layer_chain *chain)
{
	return &chain->map.files[chain->map.depth];
}

/*
 * Begins a write of `data`, or with NULL of zeroes, to a range as for layer_map_find(). Returns how
 * many bytes it has done; or 0, when the caller is to write `in_place`, in the top layer.
 */
MUST_CHECK int64_t layer_chain_write(struct layer_chain *chain, uint64_t offset, uint64_t length,
				     const struct iov_cursor *data, struct layer_extent *in_place,
				     struct error *err);
/* Whether a flush has to be layer_chain_flush(), and cannot be just a sync of the top's file. */
bool layer_chain_needs_commit(const struct layer_chain *chain);
MUST_CHECK int layer_chain_flush(struct layer_chain *chain, struct error *err);
/* Gives the top a new revision, unless it has had one since it was opened or pinned. */
MUST_CHECK int layer_chain_claim(struct layer_chain *chain, struct error *err);

/* What the top of a chain is now, or will be once it is frozen. No later change fits the pin. */
struct layer_pin layer_chain_pin(struct layer_chain *chain, bool is_frozen);
