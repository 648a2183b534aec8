/* The service that gives the guest its mounts: a file server for each, as a child of the keeper. */
#pragma once

#include "sandbox/keeper/keeper.h"

MUST_CHECK int mounts_start(struct keeper *keeper, struct error *err);
void mounts_stop(struct keeper *keeper);
