/* The monitor's control groups, in version 1 or 2. */
#pragma once

#include "base/options.h"

struct cgroup_config {
	uint32_t version;
	const char *parent;	     /* below the hierarchy's root, or NULL */
	struct option_list settings; /* each passes cgroup_is_setting() */
};

/* Whether the text has the form CONTROLLER.PROPERTY=VALUE. */
bool cgroup_is_setting(const char *text);

/*
 * Makes the cgroup PARENT/ID, writes every setting, and only then moves the caller into it. With
 * no settings it makes nothing, and in version 2 joins the parent if there is one.
 */
MUST_CHECK int cgroup_enter(const struct cgroup_config *config, const char *default_parent,
			    const char *id, struct error *err);
