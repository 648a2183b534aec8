/* The guest's end of `hutch cp`. Each copy has a process of its own. */
#pragma once

#include "guest/request.h"

/* AGENT_COPY_IN and AGENT_COPY_OUT. */
request_server copy_in_serve;
request_server copy_out_serve;
