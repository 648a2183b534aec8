/* Finds one image's layers and configuration in a bundle. */
#pragma once

#include "sandbox/image/bounds.h"
#include "sandbox/image/importer/bundle.h"
#include "sandbox/image/importer/merge.h"

/* Starts as all zeroes. */
struct manifest {
	struct layer layers[IMAGE_MAX_LAYERS];
	size_t layer_count;
	json_t *config; /* those of Env, WorkingDir, User, Entrypoint and Cmd that are set */
};

#define AUTO_MANIFEST CLEANUP(manifest_free)

/* The tag may be NULL if there is one image. One that this host could not run is refused. */
typedef int manifest_reader(struct manifest *manifest, struct bundle *bundle, const char *tag,
			    struct error *err);

manifest_reader manifest_read_docker; /* what `docker save` writes, in either of its layouts */
manifest_reader manifest_read_oci;
manifest_reader manifest_read_root; /* the whole archive is the one layer */

void manifest_free(struct manifest *manifest);
