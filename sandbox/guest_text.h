#pragma once

#include "base/compiler.h"

/*
 * Makes a guest's bytes fit to quote in a message: anything but printable ASCII becomes '?', and
 * what does not fit is cut off. Returns the buffer.
 */
const char *guest_text(char *buffer, size_t size, const void *bytes, size_t length);
