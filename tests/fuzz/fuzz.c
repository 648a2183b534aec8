/* What happens around each input, and what the targets have in place of a clock and of Check. */
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "tests/fuzz/cell.h"

#define WATCHED_FDS 128
#define SETTLE_ROUNDS_MAX 10000

struct error err;

static uint64_t now_ns, random_state;

/* The linker finds these three before it looks in base/. */
uint64_t clock_ns(clockid_t clock)
{
	return now_ns += NS_PER_US;
}

uint64_t clock_now_ms(void)
{
	return clock_ns(CLOCK_MONOTONIC) / NS_PER_MS;
}

void random_fill(void *data, size_t length)
{
	uint64_t word = unit_random(&random_state);

	memset(data, (uint8_t)word, length);
	memcpy(data, &word, MIN(length, sizeof(word)));
}

void fuzz_pass_time(uint64_t ms)
{
	now_ns += ms * NS_PER_MS;
}

void fuzz_settle(struct loop *loop)
{
	for (int round = 0; loop_run_once(loop, 0); round++)
		ck_assert_msg(round < SETTLE_ROUNDS_MAX, "the loop never idles");
}

void assert_printable(const char *text)
{
	for (const char *c = text; *c; c++)
		ck_assert_msg(*c >= ' ' && *c <= '~', "%s", text);
}

void _mark_point(const char *file, int line)
{
}

void _ck_assert_failed(const char *file, int line, const char *expr, const char *msg, ...)
{
	va_list args;

	fprintf(stderr, "%s:%d: %s: ", file, line, expr);
	va_start(args, msg);
	if (msg)
		vfprintf(stderr, msg, args);
	va_end(args);
	fputc('\n', stderr);
	abort();
}

bool succeeds(int result)
{
	ck_assert_msg(result >= 0 || err.message[0], "a refusal gives no cause");
	if (result < 0 && getenv("HUTCH_FUZZ_VERBOSE"))
		fprintf(stderr, "refused: %s\n", err.message);
	err.message[0] = '\0';
	return result >= 0;
}

static int count_open_fds(void)
{
	struct pollfd fds[WATCHED_FDS];
	int count = 0;

	for (int fd = 0; fd < WATCHED_FDS; fd++)
		fds[fd] = (struct pollfd){ .fd = fd };
	while (poll(fds, WATCHED_FDS, 0) < 0)
		ck_assert(errno == EINTR);
	ARRAY_FOR_EACH(fd, fds)
		count += !(fd->revents & POLLNVAL);
	return count;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	/* Lines are formatted, since they quote the input, even if they are then lost. */
	log_configure(&(struct log_settings){
		.fd = getenv("HUTCH_FUZZ_VERBOSE") ? STDERR_FILENO : -1, .level = LOG_DEBUG });
	signal(SIGPIPE, SIG_IGN);
	cell_enter();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fds_before = count_open_fds();

	now_ns = NS_PER_S;
	random_state = 0;
	err = (struct error){ 0 };
	cell_begin();
	fuzz_one((struct input){ data, size });
	cell_end();
	ck_assert_msg(count_open_fds() == fds_before, "a descriptor has leaked");
	return 0;
}
