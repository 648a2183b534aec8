/* The sandbox's published ports. The keeper splices their streams, and looks at no byte of them. */
#pragma once

#include "sandbox/keeper/keeper.h"

/* While the keeper is still in the host's network. Clients wait until its loop runs. */
MUST_CHECK int publish_open(struct keeper *keeper, struct error *err);
/* Ends the connections to a monitor that is about to go. */
void publish_cut(struct keeper *keeper);
void publish_close(void);
