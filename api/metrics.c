/*
 * A line is longer than PIPE_BUF, so a FIFO could take a part of it. Hence no line is begun unless
 * it is sure to fit, and if one is cut short all the same, its rest goes before any other.
 */
#include "api/metrics.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "api/metrics_line.h"
#include "base/checked.h"
#include "base/fd.h"

#define PERIOD_MS 60000

static struct {
	struct monitor *monitor; /* NULL until there is a file */
	pid_t pid;		 /* a snapshot's writer has a copy of all this */
	int fd;
	struct timer period;
	struct watch room; /* stays stopped for a regular file */

	atomic_bool is_busy; /* guards what follows against signal handlers */
	size_t length;
	size_t sent;
	char line[METRICS_LINE_SIZE];
} out;

/*
 * A pipe holds pages, not bytes. Any two neighbours hold more than a page between them, except
 * that the first may have been partly read. The next line is about as long as the last.
 */
static bool has_room(void)
{
	size_t page = (size_t)getpagesize();
	int capacity = fcntl(out.fd, F_GETPIPE_SZ);
	int unread = 0;

	if (capacity < 0 || ioctl(out.fd, FIONREAD, &unread) < 0 || !unread)
		return true;
	return 2 * (size_t)unread + align_up(out.length, page) + 3 * page <= (size_t)capacity;
}

static int send_rest(void)
{
	while (out.sent < out.length) {
		ssize_t count = write(out.fd, out.line + out.sent, out.length - out.sent);

		if (count < 0)
			return errno == EAGAIN ? 0 : -1;
		out.sent += (size_t)count;
	}
	return 0;
}

static int send_line(void)
{
	if (send_rest() < 0)
		return -1;
	if (out.sent < out.length || !has_room()) {
		metric_count(&log_counts.missed_metrics_count);
		return 0;
	}
	out.length = metrics_line_format(out.monitor, out.line);
	out.sent = 0;
	return send_rest();
}

static int run_alone(int (*send)(void))
{
	if (!out.monitor || atomic_exchange(&out.is_busy, true))
		return 0;

	int result = send();

	if (result < 0)
		metric_count(&log_counts.metrics_fails);
	out.is_busy = false;
	return result;
}

static int send_and_watch(int (*send)(void), struct error *err)
{
	int result = run_alone(send) < 0 ? error_errno(err, "cannot write the metrics") : 0;

	watch_set(&out.room, result == 0 && out.sent < out.length ? EPOLLOUT : 0);
	return result;
}

static void send_or_log(int (*send)(void))
{
	struct error err;

	if (send_and_watch(send, &err) < 0)
		log_error("%s", err.message);
}

static void on_room(struct watch *watch, uint32_t events)
{
	send_or_log(send_rest);
}

static void on_period(struct timer *timer)
{
	if (!vm_is_paused(out.monitor->vm))
		send_or_log(send_line);
	timer_start(timer, &out.monitor->loop, PERIOD_MS, on_period);
}

int metrics_open(struct monitor *monitor, const char *path, struct error *err)
{
	if (out.monitor)
		return error_set(err, "metrics_path: the metrics have a file already");

	AUTO_CLOSE int fd = file_open_sink(path);

	if (fd < 0 ||
	    (watch_start(&out.room, &monitor->loop, fd, 0, on_room) < 0 && errno != EPERM))
		return error_errno(err, "cannot open the metrics file %s", path);
	out.fd = take_fd(&fd);
	out.pid = getpid();
	out.monitor = monitor;
	metrics_time_spans();
	return 0;
}

void metrics_start(void)
{
	if (!out.monitor)
		return;
	send_or_log(send_line);
	timer_start(&out.period, &out.monitor->loop, PERIOD_MS, on_period);
}

int metrics_flush(struct error *err)
{
	return send_and_watch(send_line, err);
}

void metrics_flush_last(void)
{
	if (getpid() == out.pid)
		run_alone(send_line);
}

static const struct field metrics_schema[] = {
	{ "metrics_path", FIELD_STRING, .size = PATH_MAX, FIELD_REQUIRED, .min = 1 },
	{ 0 },
};

static int apply_metrics(struct monitor *monitor, void *path, struct error *err)
{
	return metrics_open(monitor, path, err);
}

const struct api_object metrics_object = { metrics_schema, PATH_MAX, apply_metrics,
					   .is_open = true };
