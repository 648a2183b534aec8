#include "boot/aarch64/layout.h"
#include "tests/fuzz/loader.h"

void fuzz_one(struct input in)
{
	loader_run(LAYOUT_RAM, in);
}
