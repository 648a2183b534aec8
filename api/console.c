#include "api/console.h"

#include <fcntl.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

/* As they were found. The flags of a stream that is to be left alone are -1. */
static int input_flags = -1;
static int output_flags = -1;
static struct termios terminal;
static bool is_terminal;

static volatile sig_atomic_t input_taken;

/* The number of a closed stream would go to the next file opened, and the guest's output with it.
 */
static int flags_or_plug(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0)
		open("/", O_PATH);
	return flags;
}

static void set_flags(int fd, int original, int added)
{
	if (original >= 0)
		fcntl(fd, F_SETFL, original | added);
}

void console_open(void)
{
	input_flags = flags_or_plug(STDIN_FILENO);
	output_flags = flags_or_plug(STDOUT_FILENO);
	flags_or_plug(STDERR_FILENO);

	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	if (foreground > 0 && foreground != getpgrp())
		input_flags = -1;
	set_flags(STDOUT_FILENO, output_flags, O_NONBLOCK);
}

static void restore_input(void)
{
	if (!input_taken)
		return;
	if (is_terminal)
		tcsetattr(STDIN_FILENO, TCSANOW, &terminal);
	set_flags(STDIN_FILENO, input_flags, 0);
	input_taken = false;
}

void console_close(void)
{
	restore_input();
	set_flags(STDOUT_FILENO, output_flags, 0);
}

bool console_has_input(void)
{
	return input_flags >= 0;
}

void console_take_input(void)
{
	if (!console_has_input())
		return;
	is_terminal = tcgetattr(STDIN_FILENO, &terminal) == 0;
	input_taken = true;
	set_flags(STDIN_FILENO, input_flags, O_NONBLOCK);
	if (!is_terminal)
		return;

	struct termios raw = terminal;

	raw.c_iflag &= ~(tcflag_t)(ICRNL | IXON);
	raw.c_lflag &= ~(tcflag_t)(ECHO | ICANON | IEXTEN | ISIG);
	raw.c_cc[VMIN] = 1;
	raw.c_cc[VTIME] = 0;
	tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

void console_return_input(void)
{
	restore_input();
	/* The two streams may be one open file. */
	set_flags(STDOUT_FILENO, output_flags, O_NONBLOCK);
}
