#include "api/signals.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "api/console.h"
#include "api/exit_code.h"
#include "api/metrics.h"
#include "base/log.h"

/* The si_code of a seccomp trap, which the C library's headers lack. */
#define TRAPPED_BY_SECCOMP 1

static const uint8_t exit_codes[] = {
	[SIGSYS] = EXIT_SIGSYS,	  [SIGBUS] = EXIT_SIGBUS,   [SIGSEGV] = EXIT_SIGSEGV,
	[SIGXFSZ] = EXIT_SIGXFSZ, [SIGXCPU] = EXIT_SIGXCPU, [SIGHUP] = EXIT_SIGHUP,
	[SIGILL] = EXIT_SIGILL,
};

static const int stop_signals[] = { SIGTERM, SIGINT, SIGQUIT, SIGABRT };

/* These would stop a monitor that has been moved to the background of its terminal. */
static const int ignored_signals[] = { SIGTTIN, SIGTTOU };

struct signal_counts {
	metric caught[SIGSYS + 1];
} signal_counts;

#define FATAL(key, number) METRIC_GAUGE_AS(key, struct signal_counts, caught[number])

const struct metric_field signal_metrics[] = {
	FATAL("sigbus", SIGBUS),
	FATAL("sigsegv", SIGSEGV),
	FATAL("sigxfsz", SIGXFSZ),
	FATAL("sigxcpu", SIGXCPU),
	METRIC_COUNTER_AS("sigpipe", struct signal_counts, caught[SIGPIPE]),
	FATAL("sighup", SIGHUP),
	FATAL("sigill", SIGILL),
	METRIC_END,
};

const struct metric_field signal_seccomp_metrics[] = { FATAL("num_faults", SIGSYS), METRIC_END };
const struct metric_field signal_panic_metrics[] = { FATAL("panic_count", SIGABRT), METRIC_END };

static void note_broken_pipe(int number, siginfo_t *info, void *context)
{
	metric_count(&signal_counts.caught[number]);
	log_error("Received signal %d, code %d.", number, info->si_code);
}

static void exit_with_code(int number, siginfo_t *info, void *context)
{
	if (number == SIGSYS && info->si_code == TRAPPED_BY_SECCOMP)
		log_error("Shutting down VM after intercepting a bad syscall (%d).",
			  info->si_syscall);
	else
		log_error("Shutting down VM after intercepting signal %d, code %d.", number,
			  info->si_code);
	signal_counts.caught[number] = 1;
	metrics_flush_last();
	console_close();
	_exit(exit_codes[number]);
}

/* Orchestrators take death by these signals, and no exit code, for a clean stop. */
static void die_by_signal(int number, siginfo_t *info, void *context)
{
	sigset_t this_one;

	if (number == SIGABRT) {
		signal_counts.caught[number] = 1;
		metrics_flush_last();
	}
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
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART };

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
	handle(SIGPIPE, note_broken_pipe);
	ARRAY_FOR_EACH(number, ignored_signals)
		signal(*number, SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}
