/* Builds the root file system, by laying something writable over an image, and moves into it. */
#pragma once

#include "base/error.h"

/* A writable root stays as it is. Any other gets a tmpfs for its changes. */
MUST_CHECK int root_make_writable(struct error *err);

/*
 * From an initramfs with /dev mounted: the root becomes a squashfs, with its changes on an ext4.
 * Whatever the image holds, /dev, /proc, /sys, /etc and /tmp are then directories.
 */
MUST_CHECK int root_assemble(const char *image_device, const char *disk_device, struct error *err);

/* What root_assemble() made the root of. No path leads to these. Each is -1 on any other root. */
struct root_layers {
	int image_fd;
	int upper_fd; /* overlayfs's upper directory */
	int disk_fd;  /* the top of the ext4 */
};

extern struct root_layers root_layers;

/*
 * Writes everything out, and leaves a journal with nothing to replay. Nothing may write after it.
 */
MUST_CHECK int root_seal(struct error *err);
