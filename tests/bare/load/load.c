#include "tests/bare/load/load.h"

#include "base/checked.h"

#define FREE_RAM_OFFSET (16 * MIB)
/* Latencies are kept as small floating-point numbers, to within 2%. */
#define MANTISSA_BITS 7

static struct record {
	uint64_t begun;
	uint64_t count;
	uint32_t latencies[64][BIT(MANTISSA_BITS)];
} * record;

void *load_allocate(uint64_t size)
{
	static uint64_t used;
	uint64_t address = boot_info.ram[0].address + FREE_RAM_OFFSET + used;

	used += align_up(size, PAGE_SIZE);
	return memset(arch_map(address, size), 0, size);
}

void load_begin(void)
{
	record = record ? memset(record, 0, sizeof(*record)) : load_allocate(sizeof(*record));
	record->begun = arch_ticks();
}

uint64_t load_record(uint64_t begun)
{
	uint64_t now = arch_ticks(), latency = now - begun;
	int exponent = 64 - MANTISSA_BITS - __builtin_clzll(latency | BIT(MANTISSA_BITS - 1));

	record->latencies[exponent][latency >> exponent]++;
	record->count++;
	return now;
}

static uint64_t latency_at_rank(uint64_t rank)
{
	for (uint64_t exponent = 0, seen = 0; exponent < ARRAY_SIZE(record->latencies); exponent++)
		for (uint64_t mantissa = 0; mantissa < BIT(MANTISSA_BITS); mantissa++)
			if ((seen += record->latencies[exponent][mantissa]) >= rank)
				return mantissa << exponent;
	fail("latencies were lost");
}

void load_report(void)
{
	uint64_t now = arch_ticks();

	print(" %lu %lu %lu", now - record->begun,
	      latency_at_rank(div_round_up(record->count * 99, 100)), now);
}
