/*
 * Session tokens. Each carries its own expiry time, hidden and signed, so the monitor keeps no
 * record of them. The keys are never saved: a token is good only in the process that issued it.
 */
#pragma once

#include "base/compiler.h"
#include "base/siphash.h"

#define MMDS_TOKEN_LENGTH 48

/* Random bytes. */
struct mmds_token_keys {
	struct siphash_key signing[2];
	struct siphash_key hiding;
};

struct mmds_token {
	char text[MMDS_TOKEN_LENGTH + 1];
};

struct mmds_token mmds_token_issue(const struct mmds_token_keys *keys, uint64_t expiry_ns);
MUST_CHECK bool mmds_token_is_valid(const struct mmds_token_keys *keys, const char *text,
				    uint64_t now_ns);
