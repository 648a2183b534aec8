#include "base/utf8.h"

#include <string.h>

#define REPLACEMENT "\xef\xbf\xbd"
#define CHARACTER_MAX 4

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

size_t utf8_decode(const uint8_t *data, size_t length, uint32_t *point)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t size = promised_length(data[0]);
	uint32_t value = data[0] & (0x7f >> size);

	*point = data[0];
	if (size < 2)
		return size;
	if (size > length)
		return 0;
	for (size_t i = 1; i < size; i++) {
		if (!is_continuation(data[i]))
			return 0;
		value = value << 6 | (data[i] & 0x3f);
	}

	bool is_surrogate = value >= 0xd800 && value <= 0xdfff;

	if (value < least[size] || value > 0x10ffff || is_surrogate)
		return 0;
	*point = value;
	return size;
}

size_t utf8_append(struct buf *out, const void *data, size_t length)
{
	const uint8_t *bytes = data;
	size_t replaced = 0;
	uint32_t point;

	for (size_t at = 0, size; at < length; at += size ?: 1) {
		size = utf8_decode(bytes + at, length - at, &point);
		if (size)
			buf_append(out, bytes + at, size);
		else
			buf_append(out, REPLACEMENT, strlen(REPLACEMENT));
		replaced += !size;
	}
	return replaced;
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
