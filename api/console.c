#include "api/console.h"

#include <fcntl.h>
#include <signal.h>
#include <termios.h>

#include "base/fd.h"

/* As they were found. The flags of a stream that is to be left alone are -1. */
static int input_flags = -1;
static int output_flags = -1;
static struct termios terminal;
static bool is_terminal;

static volatile sig_atomic_t input_taken;

static void set_flags(int fd, int original, int added)
{
	if (original >= 0)
		fcntl(fd, F_SETFL, original | added);
}

int console_open(struct error *err)
{
	if (fd_reserve_standard() < 0)
		return error_errno(err,
				   "cannot open /dev/null for a standard stream that is closed");
	input_flags = fcntl(STDIN_FILENO, F_GETFL);
	output_flags = fcntl(STDOUT_FILENO, F_GETFL);

	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	if (foreground > 0 && foreground != getpgrp())
		input_flags = -1;
	set_flags(STDOUT_FILENO, output_flags, O_NONBLOCK);
	return 0;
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
