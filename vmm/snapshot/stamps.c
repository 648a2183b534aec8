#include "vmm/snapshot/stamps.h"

#include <string.h>

#include "base/random.h"
#include "vmm/arch.h"

/* The first bytes of a stamp are the same in all that descend from one boot. */
#define FAMILY_SIZE 8

const struct state_field stamps_state[] = {
	STATE_UINT(1, struct stamps, newest),
	STATE_BLOB(2, struct stamps, values),
	STATE_BOOL(3, struct stamps, has_own_stride),
	STATE_END,
};

/* Even the smallest machine has RAM there. */
static uint64_t address_of(const struct stamps *stamps, unsigned int index)
{
	uint64_t stride = stamps->has_own_stride ? arch_layout.stamp_stride : GUEST_PAGE_SIZE;

	return arch_layout.stamps + index % STAMP_COUNT * stride;
}

static const uint8_t *in_ram(const struct stamps *stamps, const struct guest_mem *mem,
			     unsigned int index)
{
	return guest_mem_readable(mem, address_of(stamps, index), STAMP_SIZE);
}

static bool is_unused(const uint8_t *stamp)
{
	return !memcmp(stamp, (uint8_t[STAMP_SIZE]){ 0 }, STAMP_SIZE);
}

void stamps_renew(struct stamps *stamps, const struct guest_mem *mem)
{
	const uint8_t *last = stamps->values[stamps->newest % STAMP_COUNT];

	stamps->has_own_stride |= is_unused(last);
	stamps->newest = (stamps->newest + 1) % STAMP_COUNT;

	uint8_t *stamp = guest_mem_writable(mem, address_of(stamps, stamps->newest), STAMP_SIZE);

	random_fill(stamp, STAMP_SIZE);
	if (!is_unused(last))
		memcpy(stamp, last, FAMILY_SIZE);
}

void stamps_collect(struct stamps *stamps, const struct guest_mem *mem)
{
	for (unsigned int i = 0; i < STAMP_COUNT; i++)
		memcpy(stamps->values[i], in_ram(stamps, mem, i), STAMP_SIZE);
}

int stamps_check(const struct stamps *stamps, const struct guest_mem *mem, struct error *err)
{
	const uint8_t *newest = stamps->values[stamps->newest % STAMP_COUNT];

	if (memcmp(newest, in_ram(stamps, mem, stamps->newest), STAMP_SIZE))
		return error_set(err, "it belongs to another snapshot than the state file, "
				      "or the last diff has not been merged into it in full");

	/* A machine's first diff is whole, even when it has been merged into a stranger's file. */
	for (unsigned int i = 0; i < STAMP_COUNT; i++)
		if (is_unused(stamps->values[i]) ?
			    !memcmp(newest, in_ram(stamps, mem, i), FAMILY_SIZE) :
			    memcmp(stamps->values[i], in_ram(stamps, mem, i), STAMP_SIZE))
			return error_set(err,
					 "it belongs to another snapshot than the state file: "
					 "it lacks an earlier base or diff, or has a later one");
	return 0;
}

uint64_t stamps_newest_offset(const struct stamps *stamps, const struct guest_mem *mem)
{
	return (uint64_t)(in_ram(stamps, mem, stamps->newest) - mem->host);
}
