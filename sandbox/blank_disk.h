/* The empty ext4 file system that a sandbox's disk starts as. One of each size is cached. */
#pragma once

#include "sandbox/store.h"

/* Gives the entry a link to it. */
MUST_CHECK int blank_disk_add(struct entry *sandbox, uint64_t size_mib, struct error *err);

/* Where mke2fs is, or NULL. */
const char *blank_disk_maker(struct error *err);
