#pragma once

#include "base/compiler.h"

/* zlib's CRC-32. Start with 0, or go on from the result for the bytes before these. */
uint32_t crc32_update(uint32_t crc, const void *data, size_t length);
