/* SHA-256, the one algorithm that images use in practice. */
#pragma once

#include <nettle/sha2.h>

#include "base/error.h"

#define DIGEST_LENGTH (2 * SHA256_DIGEST_SIZE)

/* All zeroes is an unknown one. */
struct digest {
	char hex[DIGEST_LENGTH + 1];
};

/* Reads `sha256:HEX`. The text may be NULL, which is an error too. */
MUST_CHECK int digest_parse(struct digest *digest, const char *text, struct error *err);
/* Takes the one that a file is named for, if it is named for one. */
void digest_from_name(struct digest *digest, const char *path);
/* Ends the hash. An unknown digest becomes its value, and a known one has to be that. */
MUST_CHECK int digest_settle(struct digest *digest, struct sha256_ctx *hash, struct error *err);
