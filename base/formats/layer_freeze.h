/*
 * Freezing the top of a chain under a new one, in steps, so that the instant itself waits for no
 * disk. After layer_freeze_prepare() comes layer_freeze_switch(), or the new file is discarded.
 * After the switch comes either the seal or the undo, and meanwhile the chain can be used.
 */
#pragma once

#include "base/formats/layer_chain.h"

/* Opens a file that is missing or empty. Nothing is left open after a failure. */
MUST_CHECK int layer_freeze_open(struct layer_file *next, const char *path, struct error *err);
/* Does what may be slow. */
MUST_CHECK int layer_freeze_prepare(struct layer_chain *chain, struct layer_file *next,
				    struct error *err);
/* No write may be under way. After a success the file is the chain's, and `pin` is the old top. */
MUST_CHECK int layer_freeze_switch(struct layer_chain *chain, struct layer_file *next,
				   struct layer_pin *pin, struct error *err);
/* Makes the old top durable, so that sealing is quick. A fork of the chain's owner may do it. */
MUST_CHECK int layer_freeze_sync(struct layer_chain *chain, struct error *err);
/* Marks the old top as frozen, for ever. */
MUST_CHECK int layer_freeze_seal(struct layer_chain *chain, struct error *err);
/* After the seal: lets other processes read it. */
void layer_freeze_share(const struct layer_chain *chain);
/*
 * Moves what the new top has taken into the old one, and discards it. No read or write may be under
 * way. After a failure, the new top stays.
 */
MUST_CHECK int layer_freeze_undo(struct layer_chain *chain, struct error *err);
