#include "sandbox/keeper/requests.h"

#include <inttypes.h>

#include "base/text.h"
#include "sandbox/keeper/agent.h"
#include "sandbox/keeper/clients.h"
#include "sandbox/keeper/egress.h"
#include "sandbox/keeper/explain.h"
#include "sandbox/keeper/service.h"
#include "sandbox/keeper/trace.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

static int on_ping(struct keeper *keeper, struct request *request, struct error *err)
{
	monitor_catch_up(&keeper->machine.monitor);
	clients_hint_at_disk_fault(keeper);
	return 0;
}

/* The reply brings a connection to the agent, so that no stream passes through the keeper. */
static int on_dial(struct keeper *keeper, struct request *request, struct error *err)
{
	const char *name = keeper->sandbox->name;
	struct machine *machine = &keeper->machine;
	sigset_t any_ending;

	if (keeper->is_paused)
		return error_set(err, "sandbox '%s' is paused: 'hutch resume %s' lets it go on",
				 name, name);
	monitor_set_timeout(&machine->monitor, machine->patience_ms);
	/* The guest decides how long this takes, so not even a gentle stop waits for it. */
	keeper_signals(&any_ending);
	monitor_heed(&machine->monitor, &any_ending);
	request->reply_fd = agent_dial(machine, err);
	monitor_heed(&machine->monitor, &keeper->interrupts);
	if (request->reply_fd >= 0)
		return 0;
	error_format(err, ERROR_AS_PREFIX, "cannot reach the agent in sandbox '%s'", name);
	return err->code == EINTR ? -1 : explain_loss(machine, err);
}

static int set_paused(struct keeper *keeper, bool paused, struct error *err)
{
	if (machine_set_paused(&keeper->machine, paused, err) < 0)
		return -1;
	if (paused != keeper->is_paused)
		audit_write(&keeper->trail.log, AUDIT_HOST, paused ? "paused" : "resumed",
			    json_object());
	keeper->is_paused = paused;
	return keeper_set_state(keeper, paused ? "paused" : "running", err);
}

static int on_settle(struct keeper *keeper, struct request *request, struct error *err)
{
	trace_settle(keeper);
	audit_trail_settle(&keeper->trail);
	if (keeper->trail.log.unwritten)
		return error_set(err, "the log lacks %" PRIu64 " records: is the host's disk full?",
				 keeper->trail.log.unwritten);
	return 0;
}

static int on_pause(struct keeper *keeper, struct request *request, struct error *err)
{
	trace_settle(keeper);
	return set_paused(keeper, true, err);
}

static int on_resume(struct keeper *keeper, struct request *request, struct error *err)
{
	return set_paused(keeper, false, err);
}

/* A monitor keeps the layers that it has opened, so merging them takes a new one. */
static int replace_monitor(struct keeper *keeper, struct error *err)
{
	struct machine *machine = &keeper->machine;
	AUTO_ENTRY struct entry draft = { 0 };
	struct error ignored;

	if (entry_draft(&draft, ENTRY_SNAPSHOT, err) < 0)
		return -1;
	if (machine_set_paused(machine, true, err) < 0 || machine_save(machine, &draft, err) < 0) {
		(void)!machine_set_paused(machine, keeper->is_paused, &ignored);
		return -1;
	}
	services_stop(keeper);
	if (machine_resume_from(machine, &draft, err) < 0 || services_start(keeper, err) < 0) {
		machine_kill(machine);
		error_format(err, ERROR_AS_PREFIX,
			     "it stopped, as it could not go on after a merge of its layers");
		keeper->failure = *err;
		return -1;
	}
	return set_paused(keeper, keeper->is_paused, err);
}

/* The request names the client's draft, which also gets the sandbox's record. */
static int on_save(struct keeper *keeper, struct request *request, struct error *err)
{
	struct machine *machine = &keeper->machine;
	AUTO_ENTRY struct entry draft = { 0 };

	if (entry_borrow(&draft, ENTRY_SNAPSHOT, record_text(request->message, "draft") ?: "",
			 err) < 0)
		return -1;
	/* What the guest has yet to report belongs in this log, and not in those of its clones. */
	trace_settle(keeper);
	if ((machine->layers.count >= machine->layers_max && replace_monitor(keeper, err) < 0) ||
	    machine_save(machine, &draft, err) < 0 ||
	    entry_share(keeper->sandbox, IMAGE_FILE, &draft, err) < 0)
		return -1;
	if (record_write(draft.fd, keeper->sandbox->record, false) < 0)
		return error_errno(err, "cannot write the record of %s", draft.path);
	audit_write(&keeper->trail.log, AUDIT_HOST, "saved",
		    json_pack("{s:s*}", "snapshot", record_text(request->message, "snapshot")));
	return 0;
}

static const struct {
	const char *name;
	int (*serve)(struct keeper *keeper, struct request *request, struct error *err);
} handlers[] = {
	{ "dial", on_dial },	 { "pause", on_pause },
	{ "ping", on_ping },	 { "policy", egress_change_policy },
	{ "resume", on_resume }, { "save_to", on_save },
	{ "settle", on_settle },
};

int request_serve(struct keeper *keeper, struct request *request, struct error *err)
{
	const char *name = record_text(request->message, "request") ?: "";

	/* The signal is no longer pending, so nothing would cut a wait short. */
	if (keeper->ending_signal) {
		errno = EINTR;
		return error_errno(err, "sandbox '%s' is stopping", keeper->sandbox->name);
	}
	ARRAY_FOR_EACH(handler, handlers)
		if (text_equal(name, handler->name))
			return handler->serve(keeper, request, err);
	return error_set(err, "sandbox '%s' was started by an earlier hutch: stop it and start it",
			 keeper->sandbox->name);
}
