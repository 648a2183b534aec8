/* Fills the page cache before a snapshot, so that no clone has to read the same files again. */
#pragma once

#include "guest/request.h"

/* AGENT_PRELOAD. It runs nothing of the image's. */
request_server preload_serve;
