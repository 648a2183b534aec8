#include "sandbox/mcp/encoding.h"

#include <string.h>

#define REPLACEMENT "\xef\xbf\xbd"
#define CHARACTER_MAX 4

static const char base64_digits[64] =
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static bool is_continuation(uint8_t byte)
{
	return (byte & 0xc0) == 0x80;
}

/* 0 for a byte that starts no character. */
static size_t promised_length(uint8_t lead)
{
	if (lead < 0xc2)
		return lead < 0x80;
	return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
}

static size_t character_length(const uint8_t *data, size_t available)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t length = promised_length(data[0]);
	uint32_t point = data[0] & (0x7f >> length);

	if (length > available)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if (!is_continuation(data[i]))
			return 0;
		point = point << 6 | (data[i] & 0x3f);
	}

	bool is_surrogate = point >= 0xd800 && point <= 0xdfff;

	return point < least[length] || point > 0x10ffff || is_surrogate ? 0 : length;
}

size_t utf8_append(struct buf *out, const void *data, size_t length)
{
	const uint8_t *bytes = data;
	size_t replaced = 0;

	for (size_t at = 0, size; at < length; at += size ?: 1) {
		size = character_length(bytes + at, length - at);
		if (size)
			buf_append(out, bytes + at, size);
		else
			buf_append(out, REPLACEMENT, strlen(REPLACEMENT));
		replaced += !size;
	}
	return replaced;
}

json_t *utf8_string(const char *text)
{
	AUTO_BUF struct buf valid = { 0 };

	utf8_append(&valid, text, strlen(text));
	return encoding_string(&valid);
}

size_t utf8_whole_length(const uint8_t *data, size_t length)
{
	for (size_t back = 1; back < CHARACTER_MAX && back <= length; back++)
		if (!is_continuation(data[length - back]))
			return promised_length(data[length - back]) > back ? length - back : length;
	return length;
}

size_t utf8_leftover(const uint8_t *data, size_t length)
{
	size_t count = 0;

	while (count < MIN(length, CHARACTER_MAX - 1) && is_continuation(data[count]))
		count++;
	return count;
}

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
