/* Commands on physical addresses, whether RAM, a device or nothing is there. */
#include "tests/bare/bare.h"

#define CRC32_POLYNOMIAL 0xedb88320

/* ADDRESS */
static void read_32(const uint64_t *arguments)
{
	print(" 0x%lx", (uint64_t)((volatile uint32_t *)arch_map(arguments[0], 4))[0]);
}

/* ADDRESS. Reads it until it changes. */
static void watch_32(const uint64_t *arguments)
{
	volatile uint32_t *word = arch_map(arguments[0], 4);

	for (uint32_t first = *word; *word == first;)
		;
}

/* ADDRESS VALUE */
static void write_8(const uint64_t *arguments)
{
	*(volatile uint8_t *)arch_map(arguments[0], 1) = (uint8_t)arguments[1];
}

/* ADDRESS VALUE */
static void write_32(const uint64_t *arguments)
{
	*(volatile uint32_t *)arch_map(arguments[0], 4) = (uint32_t)arguments[1];
}

/* ADDRESS LENGTH SEED: the Nth 64-bit word becomes (SEED + N) times an odd constant. */
static void fill(const uint64_t *arguments)
{
	uint64_t *words = arch_map(arguments[0], arguments[1]);

	for (uint64_t i = 0; i < arguments[1] / sizeof(*words); i++)
		words[i] = (arguments[2] + i) * 0x9e3779b97f4a7c15;
}

/* ADDRESS LENGTH: zlib's CRC-32. */
static void crc(const uint64_t *arguments)
{
	const uint8_t *bytes = arch_map(arguments[0], arguments[1]);
	uint32_t table[256], sum = UINT32_MAX;

	for (uint32_t byte = 0; byte < ARRAY_SIZE(table); byte++) {
		table[byte] = byte;
		for (int bit = 0; bit < 8; bit++)
			table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? CRC32_POLYNOMIAL : 0);
	}
	for (uint64_t i = 0; i < arguments[1]; i++)
		sum = sum >> 8 ^ table[(sum ^ bytes[i]) & 0xff];
	print(" 0x%lx", (uint64_t)sum ^ UINT32_MAX);
}

const struct command memory_commands[] = {
	{ "crc", 2, crc },
	{ "fill", 3, fill },
	{ "read32", 1, read_32 },
	{ "watch32", 1, watch_32 },
	{ "write32", 2, write_32 },
	{ "write8", 2, write_8 },
	{ 0 },
};
