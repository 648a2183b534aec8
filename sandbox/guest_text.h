/* Text that nobody trusts, on its way into a message. */
#pragma once

#include "base/compiler.h"

struct frame;

/*
 * Makes a guest's bytes fit to quote in a message: anything but printable ASCII becomes '?', and
 * what does not fit is cut off. Returns the buffer.
 */
const char *guest_text(char *buffer, size_t size, const void *bytes, size_t length);
/* The same of the message in an AGENT_FAILED, which may be of any length. */
const char *guest_text_of_failure(char *buffer, size_t size, const struct frame *frame);
