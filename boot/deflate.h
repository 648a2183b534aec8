#pragma once

#include "boot/reader.h"

/* Moves past a DEFLATE stream (RFC 1951) and produces nothing. False if it is cut or damaged. */
bool deflate_skip(struct reader *reader);
