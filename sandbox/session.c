#include "sandbox/session.h"

#include <poll.h>
#include <sys/signalfd.h>

#include "base/text.h"
#include "sandbox/command.h"
#include "sandbox/control.h"
#include "sandbox/record.h"
#include "sandbox/relay.h"
#include "sandbox/sandbox.h"

#define FOR_EVER (-1)
/* Between the end of a connection to the agent, and the keeper's word on what has happened. */
#define EXPLANATION_TIMEOUT_MS 3000

static void begin(struct session *session, const struct entry *sandbox, const char *name)
{
	*session = (struct session){ .spec = json_incref(sandbox_spec(sandbox)) };
	text_copy(session->name, sizeof(session->name), name);
	audit_get_id(sandbox, session->audit_id);
}

int session_join(struct session *session, struct entry *sandbox, struct error *err)
{
	const char *name = sandbox->name;

	begin(session, sandbox, name);
	session->fd = control_connect(sandbox->fd);
	if (session->fd >= 0)
		return 0;
	if (errno != ENOENT && errno != ECONNREFUSED)
		return error_errno(err, "cannot reach the keeper of sandbox '%s'", name);
	return error_set(err, "sandbox '%s' is not running (%s): 'hutch start %s' starts it", name,
			 sandbox_stop_reason(sandbox), name);
}

int session_open(struct session *session, const char *name, struct error *err)
{
	AUTO_ENTRY struct entry sandbox = { 0 };

	if (entry_open(&sandbox, ENTRY_SANDBOX, name, err) < 0)
		return -1;
	return session_join(session, &sandbox, err);
}

/* Whether it was an event. */
static bool note_event(struct session *session, json_t *message)
{
	const char *event = record_text(message, "event");

	if (event && text_equal(event, "stopping") && !session->stopping)
		session->stopping = json_incref(message);
	if (event && text_equal(event, "hint") && session->show_hint)
		session->show_hint(record_text(message, "text") ?: "");
	return event;
}

bool session_take_event(struct session *session)
{
	AUTO_CLOSE int fd = -1;
	json_auto_t *message = control_receive(session->fd, &fd);

	if (!message)
		return errno == ENOMEM;
	note_event(session, message);
	return true;
}

static int explain_end(const struct session *session, struct error *err)
{
	if (!session->stopping)
		return error_set(err, "the keeper of sandbox '%s' has ended", session->name);
	return error_set(err, "%s%s", record_text(session->stopping, "reason"),
			 record_flag(session->stopping, "is_guests_wish") ?
				 " before the command ended" :
				 "");
}

/* Of the signals that relay.h passes on, only one that the caller has blocked can be seen here. */
static int wait_for_message(struct session *session, int timeout_ms, struct error *err)
{
	struct signalfd_siginfo info;
	sigset_t signals;

	relay_signals(&signals);

	AUTO_CLOSE int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	struct pollfd fds[] = { { signal_fd, POLLIN }, { session->fd, POLLIN } };

	if (poll(fds, ARRAY_SIZE(fds), timeout_ms) <= 0)
		return error_set(err, "the keeper of sandbox '%s' does not answer", session->name);
	if (!fds[0].revents || read(signal_fd, &info, sizeof(info)) < 0)
		return 0;
	session->interrupt = (int)info.ssi_signo;
	return error_set(err, "interrupted");
}

void session_explain_loss(struct session *session, struct error *err)
{
	struct error ignored;
	bool is_open = true;

	while (is_open && !session->stopping) {
		if (wait_for_message(session, EXPLANATION_TIMEOUT_MS, &ignored) < 0)
			return;
		is_open = session_take_event(session);
	}
	explain_end(session, err);
}

static int await_reply(struct session *session, json_t **reply, int *reply_fd, struct error *err)
{
	do {
		json_decref(take_pointer(reply));
		if (wait_for_message(session, session->patience_ms ?: FOR_EVER, err) < 0)
			return -1;
		*reply = control_receive(session->fd, reply_fd);
		if (!*reply && errno == ENOMEM)
			return error_errno(err, "cannot hear the keeper of sandbox '%s'",
					   session->name);
	} while (note_event(session, *reply));

	const char *failure = record_text(*reply, "error");
	int code = (int)record_number(*reply, "errno");

	session->was_refused = failure;
	if (!*reply)
		return explain_end(session, err);
	if (!failure)
		return 0;
	error_format(err, ERROR_PLAIN, "%s", failure);
	err->code = code;
	/* Only the sandbox's end interrupts a keeper. */
	if (code == EINTR)
		session_explain_loss(session, err);
	return -1;
}

static int exchange(struct session *session, json_t *request, json_t **reply, int *reply_fd,
		    struct error *err)
{
	json_auto_t *owned = request;
	int failure = control_send(session->fd, owned, -1) < 0 ? errno : 0;

	if (failure == EMSGSIZE)
		return error_set(err, "a running sandbox takes at most %d KiB of changes at a time",
				 (int)(CONTROL_MESSAGE_MAX / KIB));
	/* A keeper that has ended may still have said why. */
	if (failure && failure != EPIPE && failure != ECONNRESET)
		return error_errno(err, "cannot ask the keeper of sandbox '%s'", session->name);
	return await_reply(session, reply, reply_fd, err);
}

int session_call(struct session *session, json_t *request, struct error *err)
{
	json_auto_t *reply = NULL;
	AUTO_CLOSE int reply_fd = -1;

	return exchange(session, request, &reply, &reply_fd, err);
}

int session_ask(struct session *session, const char *request, struct error *err)
{
	return session_call(session, json_pack("{s:s}", "request", request), err);
}

int session_save(struct session *session, const char *snapshot, struct entry *draft,
		 struct error *err)
{
	json_t *request = json_pack("{s:s, s:s, s:s*}", "request", "save_to", "draft",
				    entry_draft_name(draft), "snapshot", snapshot);

	if (session_call(session, request, err) < 0)
		return error_prefix(err, "cannot save sandbox '%s'", session->name);

	/* The session's own spec may be from before a change to the allow-list. */
	json_auto_t *source = record_read(draft->fd, err);

	if (!source || record_set(draft->record, "sandbox", json_string(session->name), err) < 0)
		return -1;
	return record_set(draft->record, "spec", json_incref(json_object_get(source, "spec")), err);
}

int session_dial(struct session *session, struct error *err)
{
	json_auto_t *reply = NULL;
	AUTO_CLOSE int fd = -1;

	if (exchange(session, json_pack("{s:s}", "request", "dial"), &reply, &fd, err) < 0)
		return -1;
	if (fd < 0)
		return error_set(err, "there is no descriptor to spare for the guest's agent");
	return take_fd(&fd);
}

static int fork_keeper(struct session *session, struct entry *sandbox,
		       const struct keeper_plan *plan, struct error *err)
{
	pid_t parent = getpid();
	int ends[2];

	if (control_pair(ends) < 0)
		return error_errno(err, "cannot make a socket");
	session->fd = ends[0];

	AUTO_CLOSE int keepers_end = ends[1];
	pid_t pid = fork();

	if (pid == 0)
		keeper_main(sandbox, plan, parent, keepers_end);
	if (pid < 0)
		return error_errno(err, "cannot start a keeper");
	session->own_keeper = pid;
	return 0;
}

/* It says that it is stopping only once the guest is dead and the sandbox's files are gone. */
static void end_own_keeper(struct session *session)
{
	if (!session->own_keeper)
		return;
	kill(session->own_keeper, KEEPER_KILL_SIGNAL);
	session->own_keeper = 0;
	while (!session->stopping && session_take_event(session))
		;
}

int session_launch(struct session *session, struct entry *sandbox, const struct keeper_plan *plan,
		   struct error *err)
{
	json_auto_t *reply = NULL;
	AUTO_CLOSE int reply_fd = -1;
	sigset_t blocked, interrupts, before;
	struct error ignored;

	begin(session, sandbox, plan->name ?: sandbox->name);
	keeper_signals(&blocked);
	relay_signals(&interrupts);
	sigorset(&blocked, &blocked, &interrupts);
	sigprocmask(SIG_BLOCK, &blocked, &before);

	int result = fork_keeper(session, sandbox, plan, err) < 0 ?
			     -1 :
			     await_reply(session, &reply, &reply_fd, err);

	if (result < 0)
		end_own_keeper(session);
	/* Its keeper has not removed it if that was killed, or had only just got it started. */
	if (plan->name && entry_follow(sandbox, plan->name) && result < 0)
		(void)!sandbox_destroy(sandbox, &ignored);
	entry_close(sandbox);
	if (!plan->is_transient)
		session->own_keeper = 0;
	sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}

void session_close(struct session *session)
{
	end_own_keeper(session);
	if (session->fd > 0)
		close_fd(&session->fd);
	json_decref(take_pointer(&session->spec));
	json_decref(take_pointer(&session->stopping));
}

int session_failure(const struct session *session, struct error *err)
{
	if (session->interrupt) {
		err->message[0] = '\0';
		return RELAY_SIGNAL_BASE + session->interrupt;
	}
	return (int)record_number(session->stopping, "exit_code") ?: EXIT_HUTCH_FAILED;
}
