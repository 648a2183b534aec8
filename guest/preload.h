/* Does before a snapshot what each clone's first command would otherwise have to do again. */
#pragma once

#include "guest/request.h"

/* AGENT_PRELOAD. It runs nothing of the image's. */
request_server preload_serve;
