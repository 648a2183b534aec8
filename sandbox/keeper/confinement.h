/*
 * What a keeper gives up before it reads a byte from its guest. docs/security.md says what is left.
 */
#pragma once

#include "sandbox/keeper/machine.h"

/*
 * Afterwards the store is all that it can name, under the same path, and anything else takes its
 * starter. No directory may be open but the sandbox's, since ".." would lead out from there.
 */
MUST_CHECK int confinement_enter(const struct machine *machine, struct error *err);
