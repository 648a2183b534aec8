/* What the API needs of JSON beyond Jansson: errors that a person can act on, both in and out. */
#pragma once

#include <jansson.h>

#include "base/cleanup.h"
#include "base/error.h"

#define JSON_DEPTH_MAX 128

#define AUTO_JSON CLEANUP(json_decrefp)

/*
 * Parses one value. After a failure it returns NULL, and the error gives the line and the nearest
 * field. Duplicate keys, NULs in strings and integers beyond 63 bits are failures.
 */
MUST_CHECK json_t *json_parse(const char *text, size_t length, struct error *err);
/* For a client's own data, where a string may hold NUL and the last of two equal keys counts. */
MUST_CHECK json_t *json_parse_data(const char *text, size_t length, struct error *err);
/* json_parse() for a file as an editor saves it. `kind` is for messages: "config file". */
MUST_CHECK json_t *json_read_file(const char *kind, const char *path, size_t size_max,
				  struct error *err);
