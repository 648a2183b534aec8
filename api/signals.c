#include "api/signals.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "api/console.h"
#include "api/exit_code.h"
#include "base/log.h"

/* The si_code of a seccomp trap, which the C library's headers lack. */
#define TRAPPED_BY_SECCOMP 1

static const uint8_t exit_codes[] = {
	[SIGSYS] = EXIT_SIGSYS,	  [SIGBUS] = EXIT_SIGBUS,   [SIGSEGV] = EXIT_SIGSEGV,
	[SIGXFSZ] = EXIT_SIGXFSZ, [SIGXCPU] = EXIT_SIGXCPU, [SIGHUP] = EXIT_SIGHUP,
	[SIGILL] = EXIT_SIGILL,
};

static const int stop_signals[] = { SIGTERM, SIGINT, SIGQUIT, SIGABRT };

/* The last two would stop a monitor that has been moved to the background of its terminal. */
static const int ignored_signals[] = { SIGPIPE, SIGTTIN, SIGTTOU };

static void exit_with_code(int number, siginfo_t *info, void *context)
{
	if (number == SIGSYS && info->si_code == TRAPPED_BY_SECCOMP)
		log_error("Shutting down VM after intercepting a bad syscall (%d).",
			  info->si_syscall);
	else
		log_error("Shutting down VM after intercepting signal %d, code %d.", number,
			  info->si_code);
	console_close();
	_exit(exit_codes[number]);
}

/* Orchestrators take death by these signals, and no exit code, for a clean stop. */
static void die_by_signal(int number, siginfo_t *info, void *context)
{
	sigset_t this_one;

	console_close();
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	raise(number);
	sigemptyset(&this_one);
	sigaddset(&this_one, number);
	sigprocmask(SIG_UNBLOCK, &this_one, NULL);
	/* The first process of a PID namespace is immune to that. */
	_exit(128 + number);
}

static void handle(int number, void (*handler)(int number, siginfo_t *info, void *context))
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO };

	sigfillset(&action.sa_mask);
	sigaction(number, &action, NULL);
}

void signals_install(void)
{
	sigset_t none;

	for (size_t number = 0; number < ARRAY_SIZE(exit_codes); number++)
		if (exit_codes[number])
			handle((int)number, exit_with_code);
	ARRAY_FOR_EACH(number, stop_signals)
		handle(*number, die_by_signal);
	ARRAY_FOR_EACH(number, ignored_signals)
		signal(*number, SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}
