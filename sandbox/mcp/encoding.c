#include "sandbox/mcp/encoding.h"

#include <string.h>

static const char base64_digits[64] =
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_append(struct buf *out, const uint8_t *data, size_t length)
{
	for (size_t at = 0; at < length; at += 3) {
		size_t count = MIN(length - at, 3);
		uint32_t group = 0;

		for (size_t i = 0; i < count; i++)
			group |= (uint32_t)data[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			buf_append(out,
				   i <= count ? &base64_digits[group >> (18 - 6 * i) & 63] : "=",
				   1);
	}
}

bool base64_decode(struct buf *out, const char *text, size_t length)
{
	unsigned int bits = 0, bit_count = 0;
	size_t padding = 0;

	for (size_t at = 0; at < length; at++) {
		const char *digit = memchr(base64_digits, text[at], sizeof(base64_digits));

		if (text[at] == '=') {
			padding++;
		} else if (digit && !padding) {
			bits = bits << 6 | (unsigned int)(digit - base64_digits);
			bit_count += 6;
		} else if (text[at] != '\n' && text[at] != '\r') {
			return false;
		}
		if (bit_count >= 8) {
			bit_count -= 8;
			buf_append_le(out, bits >> bit_count, 1);
		}
	}
	/* Each = stands for two bits that are left over. */
	return bit_count < 6 && bit_count == 2 * padding;
}

json_t *encoding_string(const struct buf *text)
{
	return text->failed ? NULL : json_stringn((const char *)text->data ?: "", text->length);
}
