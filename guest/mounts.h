/* The host's directories, as FUSE file systems. */
#pragma once

#include "guest/request.h"

/*
 * MOUNTS: makes the mounts those that the frame lists. One that is there already, as after a
 * restore, stays in place and is connected anew. Nothing is ever dialled but on this request.
 */
request_server mounts_serve;
