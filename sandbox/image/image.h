/*
 * Images, which docs/images.md describes. An image's entry holds IMAGE_FILE, a squashfs that
 * never changes, and a record with:
 *
 *	id	hex digits that no other import has had
 *	size	of the squashfs, in bytes
 *	source	as the user gave it
 *	config	an object with those of Env, WorkingDir, User, Entrypoint and Cmd that are set
 */
#pragma once

#include "sandbox/sandbox.h"

/*
 * Opens the image of this name; one that is a registry reference and not there yet is imported
 * first, with a progress bar on stderr if that is a terminal.
 */
MUST_CHECK int image_open(struct entry *entry, const char *name, struct error *err);

/*
 * Replaces any image of that name. A signal that would end the process stops the import, and takes
 * effect once nothing is left of it.
 */
MUST_CHECK int image_import(const char *source, const char *name, struct error *err);
MUST_CHECK int image_remove(const char *name, struct error *err);
