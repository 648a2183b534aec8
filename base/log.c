#include "base/log.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

/* Up to PIPE_BUF, a line reaches a FIFO whole or not at all. */
#define LINE_MAX_BYTES 2048

static const char *const level_names[] = { "OFF", "ERROR", "WARN", "INFO", "DEBUG", "TRACE" };

struct log_counts log_counts;

static struct log_settings settings = { .level = LOG_OFF };
static _Thread_local const char *thread_name = "main";

void log_configure(const struct log_settings *new_settings)
{
	settings = *new_settings;
	/* This reads the time zone's file, which the other threads are not allowed to. */
	tzset();
}

void log_name_thread(const char *name)
{
	thread_name = name;
}

static bool site_may_log(struct log_site *site)
{
	uint32_t window = (uint32_t)(clock_ns(CLOCK_MONOTONIC) / (LOG_WINDOW_S * NS_PER_S));

	if (atomic_exchange(&site->window, window) != window)
		site->lines = 0;
	if (site->lines < LOG_BURST && site->lines++ < LOG_BURST)
		return true;
	metric_count(&log_counts.rate_limited_log_count);
	return false;
}

/* __FILE__ is relative to the build folder; this is the path within the source tree. */
static const char *source_path(const char *file)
{
	return file + sizeof(__FILE__) - sizeof("base/log.c");
}

/* A fatal signal's handler logs, and may have interrupted this thread while it held libc's lock. */
static void to_local_time(time_t seconds, struct tm *local)
{
	static _Thread_local volatile sig_atomic_t entered;

	if (entered)
		return;
	entered = true;
	localtime_r(&seconds, local);
	entered = false;
}

static void format_prefix(char *text, size_t size, enum log_level level, const char *file, int line)
{
	struct timespec now;
	struct tm local = { 0 };

	clock_gettime(CLOCK_REALTIME, &now);
	to_local_time(now.tv_sec, &local);
	text_format(text, size, "%d-%02d-%02dT%02d:%02d:%02d.%09ld [%s:%s", local.tm_year + 1900,
		    local.tm_mon + 1, local.tm_mday, local.tm_hour, local.tm_min, local.tm_sec,
		    now.tv_nsec, settings.instance_id, thread_name);
	if (settings.show_level)
		text_append(text, size, ":%s", level_names[level]);
	if (settings.show_origin)
		text_append(text, size, ":%s:%d", file, line);
	text_append(text, size, "] ");
}

/* What a message quotes must not start a line of its own or steer a terminal. */
static void replace_controls(char *text)
{
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || *text == '\x7f')
			*text = '?';
}

void log_line(struct log_site *site, enum log_level level, const char *file, int line,
	      const char *format, ...)
{
	char text[LINE_MAX_BYTES];
	int saved_errno = errno;
	va_list args;

	if (level > settings.level || !text_after(source_path(file), settings.module) ||
	    (site && !site_may_log(site)))
		return;

	format_prefix(text, sizeof(text), level, source_path(file), line);
	size_t length = strlen(text);

	va_start(args, format);
	vsnprintf(text + length, sizeof(text) - length, format, args);
	va_end(args);
	replace_controls(text);
	length = strlen(text);
	text[length++] = '\n';

	if (write(settings.fd, text, length) != (ssize_t)length)
		metric_count(&log_counts.missed_log_count);
	errno = saved_errno;
}
