/* The JSON object that describes an entry of the store, and the file that holds it. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Raise it when an earlier release would misread a record, or the files that it describes. */
#define RECORD_VERSION 1
#define RECORD_FILE "record.json"
#define RECORD_SIZE_MAX (4 * MIB)

/* One with "version" and "created". */
MUST_CHECK json_t *record_new(void);

/* Refuses one from a later release. */
MUST_CHECK json_t *record_read(int dir_fd, struct error *err);
/* Replaces the file all at once. Fails with errno, which is EMSGSIZE for one over the limit. */
MUST_CHECK int record_write(int dir_fd, const json_t *record, bool durably);

/* A member that is missing, or of another type, reads as NULL, 0 or false. */
const char *record_text(const json_t *record, const char *key);
uint64_t record_number(const json_t *record, const char *key);
bool record_flag(const json_t *record, const char *key);

/* A string of any bytes: unless they are UTF-8, those outside ASCII become '?'. */
MUST_CHECK json_t *record_any_text(const char *text);
/* Takes over `value`. If memory has run out, the array is released and becomes NULL. */
void record_append(json_t **array, json_t *value);
/* Takes over `value`, and fails if that is NULL, as it is when memory has run out. */
MUST_CHECK int record_set(json_t *record, const char *key, json_t *value, struct error *err);
