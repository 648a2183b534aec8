/*
 * A token is three words in hexadecimal: two of signature, then the expiry time under a mask that
 * depends on the signature. In the clear, that time would show the guest the host's clock.
 */
#include "devices/mmds_token.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"

#define WORD_DIGITS 16

struct mmds_token mmds_token_issue(const struct mmds_token_keys *keys, uint64_t expiry_ns)
{
	uint64_t first = siphash(&keys->signing[0], expiry_ns);
	uint64_t second = siphash(&keys->signing[1], expiry_ns);
	struct mmds_token token;

	text_format(token.text, sizeof(token.text), "%016" PRIx64 "%016" PRIx64 "%016" PRIx64,
		    first, second, expiry_ns ^ siphash(&keys->hiding, first));
	return token;
}

static uint64_t read_word(const char *text, size_t index)
{
	char digits[WORD_DIGITS + 1] = "";

	memcpy(digits, text + index * WORD_DIGITS, WORD_DIGITS);
	return strtoull(digits, NULL, 16);
}

bool mmds_token_is_valid(const struct mmds_token_keys *keys, const char *text, uint64_t now_ns)
{
	if (strlen(text) != MMDS_TOKEN_LENGTH)
		return false;

	uint64_t expiry_ns = read_word(text, 2) ^ siphash(&keys->hiding, read_word(text, 0));
	struct mmds_token genuine = mmds_token_issue(keys, expiry_ns);
	int difference = 0;

	/* The time that this takes must not tell how much of a guess was right. */
	for (size_t i = 0; i < MMDS_TOKEN_LENGTH; i++)
		difference |= text[i] ^ genuine.text[i];
	return !difference && now_ns < expiry_ns;
}
