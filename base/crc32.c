#include "base/crc32.h"

#define POLYNOMIAL 0xedb88320U

#define ONE_BIT(crc) ((crc) >> 1 ^ ((crc) % 2 ? POLYNOMIAL : 0))
#define FOUR_BITS(crc) ONE_BIT(ONE_BIT(ONE_BIT(ONE_BIT(crc))))
#define FOUR_ROWS(n) FOUR_BITS(n), FOUR_BITS((n) + 1), FOUR_BITS((n) + 2), FOUR_BITS((n) + 3)

/* Half a byte at a time: what is summed is a few pages of metadata, never bulk data. */
static const uint32_t table[16] = { FOUR_ROWS(0U), FOUR_ROWS(4U), FOUR_ROWS(8U), FOUR_ROWS(12U) };

uint32_t crc32_update(uint32_t crc, const void *data, size_t length)
{
	crc = ~crc;
	for (const uint8_t *byte = data; length--; byte++) {
		crc ^= *byte;
		crc = crc >> 4 ^ table[crc % 16];
		crc = crc >> 4 ^ table[crc % 16];
	}
	return ~crc;
}
