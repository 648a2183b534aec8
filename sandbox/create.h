/* Making a new sandbox: from an image, or from a snapshot. */
#pragma once

#include "sandbox/session.h"
#include "sandbox/settings.h"

/* What it is made from; its size; and what even a clone may choose for itself. */
extern const struct option_spec create_source_options[];
extern const struct option_spec create_machine_options[];
extern const struct option_spec create_own_options[];

/* All zeroes is one that has not been prepared. */
struct creation {
	struct entry draft;
	enum keeper_start start;
};

#define AUTO_CREATION CLEANUP(create_abandon)

/* From the image or the snapshot that the settings name. */
MUST_CHECK int create_prepare(struct creation *creation, const struct settings *settings,
			      struct error *err);
/* From a snapshot, which may itself be a draft. */
MUST_CHECK int create_prepare_clone(struct creation *creation, const struct entry *snapshot,
				    const struct settings *settings, struct error *err);
/* Has all its commands take -e, -w and -u from the settings. */
MUST_CHECK int create_keep_context(struct creation *creation, const struct settings *settings,
				   struct error *err);

/* Publishes it and starts it. With no name, it gets a random one that starts with the stem. */
MUST_CHECK int create_launch(struct creation *creation, const char *name, const char *stem,
			     bool is_transient, struct session *session, struct error *err);
void create_abandon(struct creation *creation);
