/* Tells the host how the root differs from the image. */
#pragma once

#include "guest/request.h"

/* AGENT_DIFF. */
request_server diff_serve;
