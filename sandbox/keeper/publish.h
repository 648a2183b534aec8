/* The sandbox's published ports. The keeper splices their streams, and looks at no byte of them. */
#pragma once

#include "sandbox/keeper/keeper.h"

MUST_CHECK int publish_start(struct keeper *keeper, struct error *err);
void publish_stop(struct keeper *keeper);
