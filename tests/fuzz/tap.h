/* Takes the place of devices/tap.c: a TAP is one of a pair of sockets. */
#pragma once

#include "devices/tap.h"

/* The other end of the last one to be opened, or -1. The target closes it. */
extern int tap_wire;
extern bool tap_refuses_offloads;
