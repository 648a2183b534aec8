/* Usage: check [PART]   Runs every check, or those of one source file, and counts their cases. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/exhaustive/exhaustive.h"

uint64_t cases;

static const struct {
	const char *part;
	const char *name;
	void (*run)(void);
} checks[] = {
	{ "base/guest_mem.c", "dropped pages", check_dropped_pages },
	{ "base/guest_mem.c", "dirty pages", check_dirty_pages },
	{ "base/guest_mem.c", "ranges", check_ranges },
	{ "base/iov.c", "cursors", check_cursors },
	{ "devices/virtq.c", "geometries", check_geometries },
	{ "devices/virtq.c", "indices", check_indices },
	{ "devices/virtq.c", "chains", check_chains },
	{ "devices/virtq.c", "far indices", check_far_indices },
};

void differ(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: case %ju differs from the model: %s\n", file, line,
		(uintmax_t)cases, condition);
	abort();
}

void *allocate(size_t size)
{
	/* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): empty buffers are tried too */
	void *memory = calloc(1, size);

	expect(memory);
	return memory;
}

uint8_t *reserve(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	expect(memory != MAP_FAILED);
	return memory;
}

int main(int argc, char **argv)
{
	ARRAY_FOR_EACH(check, checks) {
		if (argc > 1 && strcmp(argv[1], check->part))
			continue;
		cases = 0;
		check->run();
		printf("%s: %s: %ju cases\n", check->part, check->name, (uintmax_t)cases);
	}
	return 0;
}
