#pragma once

#include "sandbox/image/pipeline.h"

/*
 * Has skopeo fill an empty directory with an OCI layout of the image, for this host's platform. It
 * shows its progress on stderr if that is a terminal.
 */
MUST_CHECK int fetch_image(const char *reference, int directory_fd,
			   const struct interrupts *interrupts, struct error *err);
