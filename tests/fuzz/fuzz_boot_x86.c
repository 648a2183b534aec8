#include "tests/fuzz/loader.h"

void fuzz_one(struct input in)
{
	loader_run(0, in);
}
