/*
 * The host's directories that a sandbox is given. Its spec has them only if it or an ancestor was
 * given any:
 *
 *	"mounts": [{"host": PATH, "guest": PATH, "read_only": BOOL}, ...]	parents first
 *	"mount_rules": [{"rule": "hide", "glob": GLOB}, ...]			for all of them
 */
#pragma once

#include <jansson.h>

#include "sandbox/files/rules.h"
#include "sandbox/settings.h"

extern const struct option_spec mount_options[];

/* Finds their mistakes before anything slow is done, such as fetching an image. */
MUST_CHECK int mounts_check_settings(const struct settings *settings, struct error *err);
/* Lays the settings over a new sandbox's spec. A fork keeps its mounts; --snapshot drops them. */
MUST_CHECK int mounts_apply_settings(json_t *spec, const struct settings *settings,
				     struct error *err);

/* Those of one of the spec's mounts. The caller frees them, even on failure. */
MUST_CHECK int mounts_load_rules(const json_t *spec, const json_t *mount, struct rules *rules,
				 struct error *err);
