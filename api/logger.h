/* Where the log goes and what it shows, as set by flags, by the config file and by PUT /logger. */
#pragma once

#include <limits.h>

#include "api/schema.h"
#include "base/log.h"

/* What is not given stays as it was, except for the level. */
struct logger_config {
	enum log_level level;
	bool has_show_level;
	bool show_level;
	bool has_show_origin;
	bool show_origin;
	bool has_module;
	char module[MEMBER_SIZE(struct log_settings, module)];
	char path[PATH_MAX]; /* empty if it is not given */
};

extern const struct choice logger_levels[];

/* Standard output is where the log goes until a path is given. */
void logger_init(const char *instance_id);
/* Only before the machine boots. After a failure, nothing has changed. */
MUST_CHECK int logger_update(const struct logger_config *config, struct error *err);

/* Warns whoever started the monitor: in the log, and on stderr if the log is out of sight. */
void logger_tell(const char *message);
