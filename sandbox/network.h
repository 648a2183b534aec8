/*
 * What a sandbox's spec says of its network. "allow" is a list of rules, each in its one text.
 * "publish" is a list of objects with a "host_port" and a "guest_port".
 */
#pragma once

#include <jansson.h>

#include "sandbox/settings.h"

/* --allow and --publish. */
extern const struct option_spec network_options[];
/* An option_list of rules. */
option_setter network_add_rule;

/*
 * For a new sandbox. A clone keeps its source's allow-list unless the settings give another, but
 * never its published ports.
 */
MUST_CHECK int network_apply_settings(json_t *spec, const struct settings *settings,
				      struct error *err);

/*
 * The change to an allow-list that the settings ask for, as a request to a keeper: "allow" replaces
 * the list, and then "remove" and "add" change it.
 */
MUST_CHECK json_t *network_request(const struct settings *settings);
/* Leaves the spec as it was if it fails. */
MUST_CHECK int network_change(json_t *spec, const json_t *request, struct error *err);
