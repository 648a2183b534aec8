/* Starting a new sandbox from a cached snapshot of a guest that has only booted. */
#pragma once

#include "sandbox/keeper/machine.h"

/*
 * The sandbox has its image and no disk. Whatever is wrong with the cache, it falls back to a boot.
 */
MUST_CHECK int warm_start(struct machine *machine, struct error *err);
