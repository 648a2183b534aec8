/*
 * Finds out whether an initramfs was cut short, without unpacking it. It is a run of cpio archives,
 * each plain or compressed: see Linux's Documentation/driver-api/early-userspace/buffer-format.rst.
 */
#pragma once

#include "base/compiler.h"

/* True only if it is certain. What cannot be followed, such as bzip2, is left to the kernel. */
bool archive_is_truncated(const uint8_t *data, size_t length);
