/*
 * Counts the bytes that the walker fetches from guest RAM. For that it is compiled as if for
 * ThreadSanitizer, which makes a call at each access, and these stand in for that library.
 */
#include <stdio.h>

#include "tests/exhaustive/rig.h"

#define HOOK(type, name, ...)            \
	type __tsan_##name(__VA_ARGS__); \
	type __tsan_##name(__VA_ARGS__)

#define ACCESSES(size)                         \
	HOOK(void, read##size, void *address)  \
	{                                      \
		count(address, size);          \
	}                                      \
	HOOK(void, write##size, void *address) \
	{                                      \
	}

static void count(const volatile void *address, size_t size)
{
	if ((uintptr_t)address - (uintptr_t)rig.mem.host < rig.mem.size)
		rig.fetched += size;
}

ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)

HOOK(void, init, void)
{
	puts("fetches are counted");
	rig.counts_fetches = true;
}

HOOK(void, read_range, void *address, long size)
{
	count(address, size);
}

HOOK(void, write_range, void *address, long size)
{
}

HOOK(uint8_t, atomic8_load, const volatile void *address, int order)
{
	count(address, sizeof(uint8_t));
	return *(const volatile uint8_t *)address;
}

HOOK(uint16_t, atomic16_load, const volatile void *address, int order)
{
	count(address, sizeof(uint16_t));
	return *(const volatile uint16_t *)address;
}

HOOK(void, atomic16_store, volatile void *address, uint16_t value, int order)
{
	*(volatile uint16_t *)address = value;
}

HOOK(void, atomic_thread_fence, int order)
{
}
