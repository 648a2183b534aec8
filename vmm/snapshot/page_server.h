/*
 * Firecracker's Uffd back end: another process supplies each page of RAM when it is first touched.
 */
#pragma once

#include "base/error.h"

struct vm;

/*
 * Hands the machine's untouched RAM to the server that listens at `path`, for the rest of the
 * process's life. If the server dies, so does the monitor.
 */
MUST_CHECK int page_server_attach(struct vm *vm, const char *path, struct error *err);
