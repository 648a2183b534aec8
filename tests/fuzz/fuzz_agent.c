/* The relay, against an agent that takes one step for each turn of the loop. */
#include <sys/socket.h>

#include "base/formats/channel.h"
#include "sandbox/relay.h"
#include "sandbox/streams.h"
#include "tests/fuzz/fuzz.h"

#define LAST_TURNS 8

static struct input script;
static int agent_fd, turns_left;
/* What the next read or write of a standard stream does: fails with an errno, or moves so much. */
static int stream_error;
static size_t stream_room;

static ssize_t use_stream(size_t length)
{
	errno = stream_error;
	stream_error = 0;
	return errno ? -1 : (ssize_t)length;
}

/* These five take the place of sandbox/streams.c, and so leave the fuzzer's own streams alone. */
ssize_t streams_read(int fd, void *data, size_t length)
{
	length = MIN(length, stream_room);
	memset(data, 'i', length);
	return use_stream(length);
}

ssize_t streams_write(int fd, const void *data, size_t length)
{
	free(input_copy((struct input){ data, length }));
	return use_stream(MIN(length, stream_room ?: length));
}

struct winsize streams_window(void)
{
	return (struct winsize){ 24, 80 };
}

void streams_enter_raw_mode(struct raw_mode *mode)
{
}

void streams_leave_raw_mode(struct raw_mode *mode)
{
}

static void act(struct input step)
{
	static const int signals[] = { SIGTERM, SIGUSR1, SIGWINCH };
	static const int errors[] = { 0, EAGAIN, EPIPE, EIO, ENOSPC };

	switch (take_u8(&step) % 4) {
	case 0:
		input_send_frame(step, agent_fd);
		break;
	case 1:
		fuzz_pass_time(take_u16(&step));
		break;
	case 2:
		raise(*take_choice(&step, signals));
		break;
	default:
		stream_error = *take_choice(&step, errors);
		stream_room = take_u8(&step);
	}
}

static struct loop loop;

static void take_turn(struct timer *turn)
{
	struct input step;

	if (take_step(&script, &step))
		act(step);
	else if (turns_left--)
		shutdown(agent_fd, SHUT_WR);
	else
		loop_quit(&loop);
	timer_start(turn, &loop, 0, take_turn);
}

static void ignore_start(struct relay_observer *observer, uint32_t pid)
{
}

static void read_output(struct relay_observer *observer, enum agent_frame type, const void *data,
			size_t length)
{
	free(input_copy((struct input){ data, length }));
}

static void forget_signals(const sigset_t *old_mask)
{
	sigset_t pending;

	sigpending(&pending);
	while (sigtimedwait(&pending, NULL, &(struct timespec){ 0 }) > 0)
		;
	sigprocmask(SIG_SETMASK, old_mask, NULL);
}

void fuzz_one(struct input in)
{
	struct input settings = next_step(&in);
	uint8_t flags = take_u8(&settings);
	struct relay_command command = {
		.argv = (char *[]){ (char[]){ "true" }, NULL },
		.variables = (const char *[]){ "A=b", NULL },
		.directory = "/",
		.make_directory = true,
		.user = flags & 1 ? "nobody" : NULL,
		.pass_input = flags & 2,
		.terminal_streams = flags & 4 ? AGENT_ALL_STREAMS : 0,
		.start_timeout_ms = 1000,
		.grace_ms = 1000,
		.timeout_ms = 10000,
		.observer = &(struct relay_observer){ ignore_start, read_output },
	};
	struct timer turn = { 0 };
	sigset_t mask;
	int ends[2];

	ck_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	assert_ok(loop_init(&loop, &err));
	script = in;
	agent_fd = ends[0];
	turns_left = LAST_TURNS;
	stream_error = 0;
	stream_room = KIB;
	timer_start(&turn, &loop, 0, take_turn);
	sigprocmask(SIG_BLOCK, NULL, &mask);

	struct relay_result result = relay_run(&loop, ends[1], &command, &err);

	ck_assert(result.exit_code >= 0 && result.exit_code <= UINT8_MAX);
	assert_printable(err.message);
	forget_signals(&mask);
	timer_stop(&turn);
	loop_destroy(&loop);
	close(ends[0]);
	close(ends[1]);
}
