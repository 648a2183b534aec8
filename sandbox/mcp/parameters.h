/* One table of a tool's parameters gives both its JSON Schema and the check of a call. No I/O. */
#pragma once

#include <jansson.h>

#include "base/error.h"

enum parameter_type {
	PARAMETER_TEXT,	  /* fit to be an argument of a program: not long, and with no NUL */
	PARAMETER_DATA,	  /* any string */
	PARAMETER_NUMBER, /* whole, and not negative */
	PARAMETER_FLAG,
	PARAMETER_VARIABLES, /* an object of texts */
};

/* A table ends with one that has no name. */
struct parameter {
	const char *name;
	enum parameter_type type;
	const char *description;
	bool is_required;
};

MUST_CHECK json_t *parameters_schema(const struct parameter *table);
/*
 * `arguments` may be NULL. One that is null counts as left out, as models often mean it so. One
 * that is not in the table is refused.
 */
MUST_CHECK int parameters_check(const struct parameter *table, json_t *arguments,
				struct error *err);
