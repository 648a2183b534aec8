/* What an image may not exceed. docs/limits.md states these. */
#pragma once

#include "base/compiler.h"

/* Each of: what is downloaded, what all the layers inflate to, and the sizes of all their files. */
#define IMAGE_MAX_GIB 256
#define IMAGE_MAX_BYTES (IMAGE_MAX_GIB * GIB)
#define IMAGE_MAX_LAYERS 500
/* In all the layers, with those that a later one replaces, and directories that are implied. */
#define IMAGE_MAX_ENTRIES 5000000
/* Their names, link targets and extended attributes. */
#define IMAGE_MAX_METADATA_MIB 1024
/* In one directory of the result, where mksquashfs compares each name with all before it. */
#define IMAGE_MAX_WIDTH 250000
/* Files in an image's archive, where each layer is one. */
#define IMAGE_MAX_MEMBERS 20000
/* An index, a manifest or a configuration; and the part of the last that is kept. */
#define IMAGE_MAX_DOCUMENT_MIB 16
#define IMAGE_MAX_CONFIG_KIB 256
/* The address space of hutch-import, for what its libraries allocate at an archive's word. */
#define IMAGE_MAX_MEMORY_GIB 4
