/* The start and the end of a stream of any length, in bounded memory. No I/O. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

struct capture {
	size_t head_max, tail_max;
	uint64_t total;
	struct buf kept;
};

void capture_add(struct capture *capture, const void *data, size_t length);
bool capture_is_cut(const struct capture *capture);
/* As UTF-8, with a line that says how many bytes were cut, where they were. */
MUST_CHECK json_t *capture_text(const struct capture *capture);
