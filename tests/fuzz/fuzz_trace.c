/*
 * The keeper's end of the guest's reports. Each step is a move of the guest's, or of the keeper's.
 */
#include <fcntl.h>
#include <sys/socket.h>

#include "base/formats/channel.h"
#include "base/text.h"
#include "guest/protocol.h"
#include "sandbox/audit/reader.h"
#include "sandbox/keeper/trace.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"
#include "tests/fuzz/fuzz.h"

enum move {
	SEND,
	ECHO_TAG,
	HANG_UP,
	PASS_TIME,
	SETTLE,
	RESTART,
	MOVES
};
enum condition {
	UNTRACED = 1,
	UNREACHABLE = 2,
	PAUSED = 4,
	ENDING = 8
};

static struct keeper keeper;
static struct input script;
static int agent_fd = -1;
static uint8_t conditions;

STAND_IN(int, jail_connect, const struct jail *jail, const char *name)
{
	int ends[2];

	close_fd(&agent_fd);
	if (conditions & UNREACHABLE)
		return -1;
	ck_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	agent_fd = ends[0];
	return ends[1];
}

/* All that the keeper says ends with a tag, which no mutation would guess. */
static void echo_tag(void)
{
	uint8_t heard[4 * KIB];
	ssize_t length = read(agent_fd, heard, sizeof(heard));
	uint8_t count[1 + 2 * FRAME_WORD] = { AGENT_TRACE_COUNT };

	if (length < (ssize_t)FRAME_WORD)
		return;
	memcpy(count + 1 + FRAME_WORD, heard + length - FRAME_WORD, FRAME_WORD);
	input_send_frame((struct input){ count, sizeof(count) }, agent_fd);
}

static bool move_guest(enum move move, struct input step)
{
	if (move == SEND)
		input_send_frame(step, agent_fd);
	else if (move == ECHO_TAG)
		echo_tag();
	else if (move == HANG_UP)
		shutdown(agent_fd, SHUT_WR);
	return move <= HANG_UP;
}

/* The guest moves while the keeper waits, and any other step is the wait's time-out. */
STAND_IN(int, monitor_wait, struct monitor *monitor, int fd, struct error *error)
{
	struct input step;

	if (!take_step(&script, &step))
		return -1;

	enum move move = take_u8(&step) % MOVES;

	return move_guest(move, step) ? 0 : -1;
}

static void start(struct input step)
{
	conditions = take_u8(&step);
	keeper.is_paused = conditions & PAUSED;
	keeper.ending_signal = conditions & ENDING ? KEEPER_STOP_SIGNAL : 0;
	json_decref(keeper.sandbox->record);
	keeper.sandbox->record =
		json_pack("{s:{s:b}}", "spec", SANDBOX_UNTRACED, conditions & UNTRACED);
	assert_ok(trace_start(&keeper, &err));
}

static void move_either(struct input step)
{
	enum move move = take_u8(&step) % MOVES;

	if (move_guest(move, step)) {
		fuzz_settle(&keeper.machine.background);
	} else if (move == PASS_TIME) {
		fuzz_pass_time(take_u8(&step));
		fuzz_settle(&keeper.loop);
	} else if (move == SETTLE) {
		trace_settle(&keeper);
	} else {
		trace_stop(&keeper);
		start(step);
	}
}

/* The only words that the guest can put into a record of the host's are a reason. */
static void check_log(int fd)
{
	AUTO_AUDIT_READER struct audit_reader reader = { fd };
	json_t *record;

	lseek(fd, 0, SEEK_SET);
	while (succeeds(audit_read(&reader, true, &record, &err)) && record) {
		if (text_equal(record_text(record, "source"), "host")) {
			ck_assert_str_eq(record_text(record, "event"), "untraced");
			assert_printable(record_text(record, "reason"));
		}
		json_decref(record);
	}
}

void fuzz_one(struct input in)
{
	AUTO_CLOSE int fd = open("log", O_RDWR | O_APPEND | O_CREAT, 0600);
	struct entry sandbox = { 0 };

	ck_assert(fd > 0);
	keeper = (struct keeper){ .sandbox = &sandbox,
				  .machine.monitor.pid = 1,
				  .trail.log.fd = fd };
	assert_ok(loop_init(&keeper.loop, &err));
	assert_ok(loop_init(&keeper.machine.background, &err));
	script = in;
	start(next_step(&script));
	for (struct input step; take_step(&script, &step);)
		move_either(step);
	trace_stop(&keeper);
	check_log(fd);
	close_fd(&agent_fd);
	json_decref(sandbox.record);
	loop_destroy(&keeper.machine.background);
	loop_destroy(&keeper.loop);
}
