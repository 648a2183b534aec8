/* Where an image comes from: the SOURCE of `hutch image import`. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

enum source_kind {
	SOURCE_REGISTRY,
	SOURCE_DIRECTORY,  /* that is itself the root */
	SOURCE_IMPORTABLE, /* by hutch-import, as it is */
};

/* Its strings point into the text. */
struct source {
	const char *text;
	enum source_kind kind;
	int fd; /* -1 for a registry */
	const char *reference;
	const char *format; /* hutch-import's KIND */
	const char *tag;    /* or NULL */
};

#define AUTO_SOURCE CLEANUP(source_close)

/* It can be closed even after a failure. */
MUST_CHECK int source_open(struct source *source, const char *text, struct error *err);
void source_close(struct source *source);

/* Whether the text is plainly meant as something on this host, going by its form alone. */
bool source_names_a_file(const char *text);
