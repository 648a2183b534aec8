#include "api/logger.h"

#include "base/fd.h"
#include "base/text.h"

const struct choice logger_levels[] = {
	{ "Off", LOG_OFF },	{ "Error", LOG_ERROR },
	{ "Warn", LOG_WARN },	{ "Warning", LOG_WARN },
	{ "Info", LOG_INFO },	{ "Debug", LOG_DEBUG },
	{ "Trace", LOG_TRACE }, { 0 },
};

static struct log_settings settings = { .fd = STDOUT_FILENO, .level = LOG_INFO };

void logger_init(const char *instance_id)
{
	text_copy(settings.instance_id, sizeof(settings.instance_id), instance_id);
	log_configure(&settings);
}

int logger_update(const struct logger_config *config, struct error *err)
{
	int old_fd = settings.fd;

	if (*config->path) {
		int fd = file_open_sink(config->path);

		if (fd < 0)
			return error_errno(err, "cannot open the log file %s", config->path);
		settings.fd = fd;
	}
	settings.level = config->level;
	if (config->has_show_level)
		settings.show_level = config->show_level;
	if (config->has_show_origin)
		settings.show_origin = config->show_origin;
	if (config->has_module)
		text_copy(settings.module, sizeof(settings.module), config->module);
	log_configure(&settings);
	if (old_fd != settings.fd && old_fd != STDOUT_FILENO)
		close(old_fd);
	return 0;
}

void logger_tell(const char *message)
{
	log_line(NULL, LOG_WARN, __FILE__, __LINE__, "%s", message);
	if (settings.fd != STDOUT_FILENO || settings.level < LOG_WARN || *settings.module)
		fprintf(stderr, "hutch-vmm: %s\n", message);
}
