/* SipHash-2-4 of one word: without the key, its results cannot be told from random ones. */
#pragma once

#include <stdint.h>

struct siphash_key {
	uint64_t words[2];
};

/* The message is the word's eight bytes, least significant first. */
uint64_t siphash(const struct siphash_key *key, uint64_t word);
