/*
 * Command-line options, declared in a table that also gives the help text. Understands
 * `--name VALUE`, `--name=VALUE`, `-n VALUE`, `-nVALUE` and clustered letters.
 */
#pragma once

#include <stdio.h>

#include "base/error.h"

/* Stores an option's value, which is NULL for a switch. The error need not name the option. */
typedef int option_setter(void *field, const char *value, struct error *err);

#define OPTION_ID_MAX 64

option_setter option_switch; /* bool */
option_setter option_string; /* const char * */
option_setter option_id;     /* const char *: a machine's id, which is the same to its jailer */
option_setter option_u64;    /* uint64_t */
option_setter option_list;   /* struct option_list */

/* The values of a repeatable option, in order, with a NULL after them. */
struct option_list {
	const char **items;
	size_t count;
};

void option_list_free(struct option_list *list);

enum {
	OPTION_REQUIRED = 1 << 0,
	OPTION_REPEATABLE = 1 << 1,
	OPTION_OVERRIDES = 1 << 2, /* as --help does: when it is given, no other is looked at */
};

#define OPTIONS_MAX 64

/* A table has at most OPTIONS_MAX of these, and ends with one that has no name. */
struct option_spec {
	const char *name;
	const char *value_name; /* NULL for a switch */
	option_setter *set;
	size_t offset; /* of its field in the caller's struct */
	const char *help;
	unsigned int flags;
	char letter;
};

/*
 * Parses argv from index 1, up to the first operand or past a `--`. Returns the index of the first
 * argument that is left, or -1. Fields of options that were not given keep their values.
 */
MUST_CHECK int options_parse(const struct option_spec *table, int argc, char *const argv[],
			     void *values, struct error *err);
/* The same, but options may follow operands, which it gathers at the end of argv. */
MUST_CHECK int options_parse_mixed(const struct option_spec *table, int argc, char *argv[],
				   void *values, struct error *err);

void options_print_help(const struct option_spec *table, FILE *out);
