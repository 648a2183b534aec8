/* Prints the entries of a kind, one at a time: as a table, as a JSON array, or by name alone. */
#pragma once

#include "sandbox/settings.h"
#include "sandbox/store.h"

enum column_format {
	COLUMN_TEXT, /* a string or a number */
	COLUMN_BYTES,
	COLUMN_MIB,
};

struct column {
	const char *title;
	const char *key; /* of the description */
	int width;
	enum column_format format;
};

struct listing {
	enum entry_kind kind;
	/* Those after NAME. They end with one that has no title. */
	const struct column *columns;
	/* Adds to an object that has the "name". What it adds is what --json promises. */
	int (*describe)(struct entry *entry, json_t *description, struct error *err);
};

/* For listing_print() and for listing_print_one(). */
extern const struct option_spec listing_options[];
extern const struct option_spec listing_one_options[];

/* An entry that cannot be read is listed with an "error". The settings' labels filter them. */
MUST_CHECK int listing_print(const struct listing *listing, const struct settings *settings,
			     struct error *err);
/* One entry's description, as indented JSON. */
MUST_CHECK int listing_print_one(const struct listing *listing, const char *name,
				 struct error *err);
