/* An image's configuration, as OCI and Docker both write it. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* A platform is an object that may have "os" and "architecture", as a configuration is. */
bool platform_is_ours(const json_t *platform);
/* Appends it to a list in words, if it is not an attestation's. */
void platform_describe(const json_t *platform, char *list, size_t size);
/* Returns -1. */
int platform_refuse(const char *list, struct error *err);

/* The part that says how to run a command, with every type checked. */
MUST_CHECK json_t *config_extract(const json_t *configuration, struct error *err);
