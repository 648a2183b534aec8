/*
 * The guest has been collecting since its boot, so a start waits for none of this. The stream is
 * dialled a little later, or by the first settling, which for a short run is the only exchange.
 */
#include "sandbox/keeper/trace.h"

#include <endian.h>

#include "sandbox/audit/processes.h"
#include "sandbox/guest_text.h"
#include "sandbox/keeper/agent.h"
#include "sandbox/keeper/dial.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

#define DIAL_DELAY_MS 100
#define SETTLE_PATIENCE_MS 3000
/* More reads than it takes to empty a socket. */
#define LAST_READS_MAX 64

enum stage {
	STAGE_CLOSED,
	STAGE_DUE,
	STAGE_DIALLED,
	STAGE_OPEN,
};

static struct {
	struct keeper *keeper;
	enum stage stage;
	struct timer dial_delay;
	int fd;
	struct watch answer;
	struct channel channel;
	bool is_stopping;
	bool was_settled; /* at the last try, which is all that a paused guest can say */
	uint32_t last_tag;
	struct audit_processes processes;
} state = { .fd = -1 };

static void close_stream(void)
{
	timer_stop(&state.dial_delay);
	watch_stop(&state.answer);
	channel_stop(&state.channel);
	close_fd(&state.fd);
	audit_processes_drop_text(&state.processes);
	state.stage = STAGE_CLOSED;
}

static void record_end(const char *reason)
{
	audit_write(&state.keeper->trail.log, AUDIT_HOST, "untraced",
		    json_pack("{s:o}", "reason", audit_text(reason)));
}

static void give_up(const char *reason)
{
	record_end(reason);
	close_stream();
}

static void refused(const struct frame *frame)
{
	char text[256];
	struct error reason;

	error_format(&reason, ERROR_PLAIN, "in the guest: %s",
		     guest_text_of_failure(text, sizeof(text), frame));
	give_up(reason.message);
}

static void take_frames(struct channel *channel)
{
	struct frame frame;

	for (; channel_peek(channel, &frame); channel_take(channel)) {
		if (frame.type == AGENT_FAILED)
			return refused(&frame);
		if (!audit_processes_take(&state.processes, &state.keeper->trail, &frame))
			return give_up("the guest's agent sent a bad frame");
		if (frame.type == AGENT_STARTED)
			state.stage = STAGE_OPEN;
	}
	if (channel->garbled)
		give_up("the guest's agent sent a frame that is too long");
	else if (channel->in_ended && state.is_stopping)
		close_stream();
	else if (channel->in_ended)
		give_up("the guest's reports have ended");
}

static void take_answer(struct watch *watch, uint32_t events)
{
	struct loop *loop = watch->loop;
	enum dial_answer answer = dial_take_answer(state.fd);

	if (answer == DIAL_REFUSED)
		give_up("the guest's agent does not answer");
	if (answer != DIAL_ACCEPTED)
		return;
	watch_stop(watch);
	if (channel_start(&state.channel, loop, state.fd, take_frames) < 0)
		give_up("the keeper cannot watch for the guest's reports");
}

static void dial(struct timer *timer)
{
	struct machine *machine = &state.keeper->machine;
	const uint32_t frame[] = { htole32(AGENT_TRACE), htole32(FRAME_WORD),
				   htole32(++state.last_tag) };

	timer_stop(timer);
	state.stage = STAGE_DIALLED;
	state.fd = dial_begin(machine, AGENT_VSOCK_PORT, frame, sizeof(frame));
	if (state.fd < 0 ||
	    watch_start(&state.answer, &machine->background, state.fd, EPOLLIN, take_answer) < 0)
		give_up("the guest's agent cannot be reached");
}

/* Only a clone's guest can have been booted to collect. */
static void turn_off(struct keeper *keeper)
{
	struct machine *machine = &keeper->machine;
	AUTO_BUF struct buf payload = { 0 };
	struct error ignored;

	record_end("--no-process-audit");
	buf_append_le(&payload, 0, FRAME_WORD);
	monitor_set_timeout(&machine->monitor, machine->patience_ms);
	if (json_object_get(keeper->sandbox->record, "origin"))
		(void)!agent_call(machine, AGENT_TRACE, &payload, &ignored);
}

int trace_start(struct keeper *keeper, struct error *err)
{
	state.keeper = keeper;
	state.is_stopping = false;
	if (record_flag(sandbox_spec(keeper->sandbox), SANDBOX_UNTRACED)) {
		turn_off(keeper);
	} else {
		state.stage = STAGE_DUE;
		timer_start(&state.dial_delay, &keeper->loop, DIAL_DELAY_MS, dial);
	}
	return 0;
}

static bool await_last_tag(struct machine *machine)
{
	struct error ignored;

	while (state.stage != STAGE_CLOSED && state.processes.settled_tag != state.last_tag) {
		if (monitor_wait(&machine->monitor, machine->background.epoll_fd, &ignored) < 0)
			return false;
		loop_run_once(&machine->background, 0);
	}
	return true;
}

static bool fetch_reports(struct machine *machine)
{
	monitor_set_timeout(&machine->monitor, SETTLE_PATIENCE_MS);
	if (state.stage == STAGE_DIALLED && !await_last_tag(machine))
		return false;
	if (state.stage == STAGE_DUE)
		dial(&state.dial_delay);
	else if (state.stage == STAGE_OPEN)
		channel_send_words(&state.channel, AGENT_TRACE_SETTLE, ++state.last_tag);
	return await_last_tag(machine);
}

bool trace_settle(struct keeper *keeper)
{
	if (!keeper->is_paused)
		state.was_settled = fetch_reports(&keeper->machine);
	return state.was_settled;
}

void trace_wind_up(struct keeper *keeper)
{
	if (!state.is_stopping && !trace_settle(keeper))
		record_end("the guest did not hand over its last reports");
	state.is_stopping = true;
}

void trace_stop(struct keeper *keeper)
{
	/* Otherwise the guest is about to go on in another monitor, or has run nothing. */
	if (keeper->ending_signal || monitor_has_ended(&keeper->machine.monitor))
		trace_wind_up(keeper);
	state.is_stopping = true;
	for (int reads = 0; state.stage == STAGE_OPEN && reads < LAST_READS_MAX; reads++)
		if (!loop_run_once(&keeper->machine.background, 0))
			break;
	close_stream();
}
