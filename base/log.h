/*
 * The monitor's log, in Firecracker's line format. Any thread may log. Each line is one write, and
 * each place in the code logs at most LOG_BURST lines in LOG_WINDOW_S, so a guest cannot flood it.
 */
#pragma once

#include "base/metrics.h"

#define LOG_BURST 10
#define LOG_WINDOW_S 5

enum log_level {
	LOG_OFF,
	LOG_ERROR,
	LOG_WARN,
	LOG_INFO,
	LOG_DEBUG,
	LOG_TRACE
};

struct log_settings {
	int fd;
	enum log_level level;
	bool show_level;
	bool show_origin;
	char module[128]; /* only source files that start with this, such as "devices/", log */
	char instance_id[65];
};

/* What was lost, of the log and of the metrics. */
extern struct log_counts {
	metric missed_log_count;
	metric rate_limited_log_count;
	metric missed_metrics_count;
	metric metrics_fails;
} log_counts;

/* Nothing is logged before this. Call it while the process has one thread. */
void log_configure(const struct log_settings *settings);
/* Names the calling thread in its lines. The string must outlive the thread. */
void log_name_thread(const char *name);

#define log_error(...) log_at(LOG_ERROR, __VA_ARGS__)
#define log_warn(...) log_at(LOG_WARN, __VA_ARGS__)
#define log_info(...) log_at(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_DEBUG, __VA_ARGS__)

struct log_site {
	_Atomic uint32_t window;
	_Atomic uint32_t lines;
};

#define log_at(level, ...)                                               \
	do {                                                             \
		static struct log_site site;                             \
		log_line(&site, level, __FILE__, __LINE__, __VA_ARGS__); \
	} while (0)

/* With no site, the line is exempt from the rate limit. */
PRINTF(5, 6)
void log_line(struct log_site *site, enum log_level level, const char *file, int line,
	      const char *format, ...);
