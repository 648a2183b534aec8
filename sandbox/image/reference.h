/* References to images in registries: [HOST[:PORT]/]NAME[:TAG][@DIGEST]. skopeo checks the rest. */
#pragma once

#include "base/compiler.h"

#define REFERENCE_SCHEME "docker://"

/* Whether it has a host, a tag or a digest, which a mistyped name or path is unlikely to. */
bool reference_is_evident(const char *text);
bool reference_is_loopback(const char *reference);
/* As skopeo takes it, which is without the tag if there is a digest. False if it does not fit. */
MUST_CHECK bool reference_to_url(char *url, size_t size, const char *reference);
