/* What a worker does around any tool. tool.h declares it. */
#include <poll.h>
#include <sys/signalfd.h>

#include "base/formats/json_text.h"
#include "base/text.h"
#include "sandbox/mcp/tool.h"
#include "sandbox/record.h"
#include "sandbox/relay.h"
#include "sandbox/sandbox.h"

int task_open_sandbox(const struct task *task, struct session *session, struct error *err)
{
	const char *name = record_text(task->arguments, "sandbox");

	if (session_open(session, name, err) < 0)
		return -1;

	/* It may have been removed, and its name taken, since the server looked. */
	const char *owner = record_text(json_object_get(session->spec, "labels"), MCP_LABEL);

	if (!owner || !text_equal(owner, task->grant->owner))
		return error_set(err, "sandbox '%s' has ended", name);
	return 0;
}

/* Until a signal, or until the sandbox that it has made, if any, ends by itself. */
static void hold(struct session *sandbox)
{
	sigset_t signals;

	relay_signals(&signals);

	AUTO_CLOSE int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	struct pollfd fds[] = { { signal_fd, POLLIN }, { sandbox->fd ?: -1, POLLIN } };

	while (signal_fd >= 0 && poll(fds, ARRAY_SIZE(fds), -1) > 0 && !fds[0].revents &&
	       session_take_event(sandbox))
		continue;
}

void task_run(struct task *task, const struct tool *tool)
{
	struct error err = { 0 };

	task->result = json_object();

	bool has_worked = tool->work(task, &err) >= 0;

	worker_report(has_worked ? json_pack("{s:O}", "result", task->result) :
				   json_pack("{s:o}", "error", json_from_text(err.message)));
	if (has_worked && tool->makes)
		hold(&task->made);
	session_close(&task->made);
	entry_close(&task->snapshot);
	/* A keeper that was killed has left its files. */
	if (tool->makes == HOLDS_SANDBOX)
		sandbox_sweep_transients();
}
