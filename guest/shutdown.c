#include "guest/shutdown.h"

#include <poll.h>
#include <signal.h>
#include <sys/reboot.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "guest/root.h"
#include "guest/system.h"
#include "guest/trace/trace.h"

#define GRACE_MS 2000
#define KILL_PATIENCE_MS 5000
#define FAREWELL_MS 1000
#define CHECK_EVERY_MS 4

static struct {
	struct loop *loop; /* NULL until it begins */
	int command;
	uint64_t began_ms;
	struct timer check;
	int asker_fd;
} state = { .asker_fd = -1 };

static bool has_children(void)
{
	siginfo_t info;

	return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void stop_machine(struct timer *timer)
{
	struct pollfd asker = { .fd = state.asker_fd, .events = POLLRDHUP };
	struct error err;
	bool sealed = root_seal(&err) == 0;

	trace_flush();
	if (!sealed)
		system_warn(&err);
	if (asker.fd >= 0) {
		request_answer(asker.fd, sealed ? NULL : &err);
		/* The answer has left the machine for certain when the host hangs up. */
		poll(&asker, 1, FAREWELL_MS);
	}
	reboot(state.command);
}

static void check_processes(struct timer *timer)
{
	uint64_t elapsed_ms = clock_now_ms() - state.began_ms;
	bool over = !has_children() || elapsed_ms >= GRACE_MS + KILL_PATIENCE_MS;

	if (elapsed_ms >= GRACE_MS)
		kill(-1, SIGKILL);
	/* Even the last step waits, for the loop to send the commands' last frames. */
	timer_start(timer, state.loop, CHECK_EVERY_MS, over ? stop_machine : check_processes);
}

void shutdown_begin(struct loop *loop, int command)
{
	if (state.loop)
		return;
	state.loop = loop;
	state.command = command;
	state.began_ms = clock_now_ms();
	kill(-1, SIGTERM);
	kill(-1, SIGCONT);
	check_processes(&state.check);
}

int shutdown_serve(struct request *request, struct error *err)
{
	if (request->frame->length)
		return error_set(err, "it takes no payload");
	if (state.asker_fd >= 0)
		return error_set(err, "the guest is shutting down already");
	state.asker_fd = request_take_stream(request, err);
	if (state.asker_fd < 0)
		return -1;
	shutdown_begin(request->loop, RB_POWER_OFF);
	return 0;
}
