#include "sandbox/streams.h"

#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#define PATIENCE_US 50000

static void interrupt(int signal)
{
}

/* A parent may have left the signal blocked. */
static bool catch_alarm(void)
{
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	return sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL) == 0 &&
	       sigprocmask(SIG_UNBLOCK, &alarm, NULL) == 0;
}

/* The alarm repeats, in case the first one comes before the call that it is meant for. */
static void set_alarm(suseconds_t period_us)
{
	struct itimerval timer = { .it_value.tv_usec = period_us,
				   .it_interval.tv_usec = period_us };
	static bool handled;

	if (!handled)
		handled = catch_alarm();
	setitimer(ITIMER_REAL, &timer, NULL);
}

static ssize_t clear_alarm(ssize_t result)
{
	int code = errno;

	set_alarm(0);
	errno = code == EINTR ? EAGAIN : code;
	return result;
}

ssize_t streams_read(int fd, void *data, size_t length)
{
	set_alarm(PATIENCE_US);
	return clear_alarm(read(fd, data, length));
}

ssize_t streams_write(int fd, const void *data, size_t length)
{
	set_alarm(PATIENCE_US);
	return clear_alarm(write(fd, data, length));
}

struct winsize streams_window(void)
{
	struct winsize window;

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (ioctl(fd, TIOCGWINSZ, &window) == 0)
			return window;
	return (struct winsize){ .ws_row = 24, .ws_col = 80 };
}

void streams_enter_raw_mode(struct raw_mode *mode)
{
	if (tcgetattr(STDIN_FILENO, &mode->before) < 0)
		return;

	struct termios raw = mode->before;

	cfmakeraw(&raw);
	/* The rest of a pipeline writes to the terminal too, and counts on it to end its lines. */
	if (!isatty(STDOUT_FILENO))
		raw.c_oflag = mode->before.c_oflag;
	mode->entered = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

void streams_leave_raw_mode(struct raw_mode *mode)
{
	if (mode->entered)
		tcsetattr(STDIN_FILENO, TCSANOW, &mode->before);
	mode->entered = false;
}
