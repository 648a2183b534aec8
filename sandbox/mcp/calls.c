#include "sandbox/mcp/calls.h"

#include <inttypes.h>

#include "base/formats/json_text.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/record.h"

/* At once, besides those that make something, which the operator's limits bound. */
#define COMMANDS_MAX 64

struct call {
	struct calls *calls;
	const struct tool *tool;
	struct rpc_caller caller; /* with no id while nobody waits */
	struct task task;
	struct worker worker;
	json_t *held; /* describes what it has made, once that is ready */
	bool is_ending;
	TAILQ_ENTRY(call) link;
};

/* The noun is also the name of the argument. */
static const struct {
	const char *noun, *stem;
} holdings[] = {
	[HOLDS_SANDBOX] = { "sandbox", "mcp" },
	[HOLDS_SNAPSHOT] = { "snapshot", "snap" },
};

/* These two need no worker. */
static const struct tool tool_list = {
	.name = "list",
	.description =
		"List the sandboxes and snapshots, and what the operator allows: the images, the hosts "
		"that a sandbox can reach, the mounted directories, and the limits.",
	.parameters = (const struct parameter[]){ { 0 } },
	.effect = TOOL_READS,
};

static const struct tool tool_remove = {
	.name = "remove",
	.description = "Destroy a sandbox or a snapshot. What was made from it is not affected.",
	.parameters =
		(const struct parameter[]){
			{ "name", PARAMETER_TEXT, "Of a sandbox or a snapshot",
			  .is_required = true },
			{ 0 },
		},
	.effect = TOOL_CHANGES,
};

static const struct tool *const tools[] = {
	&tool_create,	&tool_exec, &tool_read_file, &tool_write_file,
	&tool_snapshot, &tool_fork, &tool_list,	     &tool_remove,
};

json_t *calls_describe_tools(void)
{
	json_t *all = json_array();

	ARRAY_FOR_EACH(tool, tools)
		json_array_append_new(
			all, json_pack("{s:s, s:s, s:o, s:{s:b, s:b}}", "name", (*tool)->name,
				       "description", (*tool)->description, "inputSchema",
				       parameters_schema((*tool)->parameters), "annotations",
				       "readOnlyHint", (*tool)->effect == TOOL_READS,
				       "destructiveHint", (*tool)->effect == TOOL_CHANGES));
	return all;
}

/* Takes over the result, which comes as text too, for clients that know no other kind. */
static void answer(struct calls *calls, const struct rpc_caller *caller, json_t *result)
{
	AUTO_FREE char *text = json_text_format(result, JSON_COMPACT);
	bool is_error = json_object_get(result, "error");

	rpc_write(calls->out,
		  rpc_result(caller, json_pack("{s:[{s:s, s:s}], s:o, s:b}", "content", "type",
					       "text", "text", text, "structuredContent", result,
					       "isError", is_error)));
}

static json_t *failure(const char *why)
{
	return json_pack("{s:o}", "error", json_from_text(why));
}

static void await(struct call *call, const struct rpc_caller *caller)
{
	call->caller = *caller;
	json_incref(caller->id);
}

static void forget_caller(struct call *call)
{
	json_decref(take_pointer(&call->caller.id));
	json_decref(take_pointer(&call->task.arguments));
}

static void conclude(struct call *call, json_t *result)
{
	answer(call->calls, &call->caller, result);
	forget_caller(call);
}

/* The server lets go of a snapshot first, which leaves the slow deleting to the worker. */
static void end(struct call *call)
{
	call->is_ending = true;
	entry_close(&call->task.snapshot);
	worker_ask_to_end(&call->worker);
}

static struct call *find_waiting(struct calls *calls, const json_t *id)
{
	struct call *call;

	TAILQ_FOREACH(call, &calls->list, link)
		if (json_equal(call->caller.id, id))
			break;
	return call;
}

static bool is_holding(const struct call *call)
{
	return call->held && !call->is_ending;
}

static struct call *find_holder(struct calls *calls, const char *name)
{
	struct call *call;

	TAILQ_FOREACH(call, &calls->list, link)
		if (is_holding(call) && text_equal(call->task.name, name))
			break;
	return call;
}

static int refuse_name(const char *noun, const char *name, struct error *err)
{
	return error_set(
		err,
		"this server has no %s '%.128s': list gives those that it has made and that "
		"have not ended",
		noun, name);
}

static int check_name(struct calls *calls, const json_t *arguments, enum holding kind,
		      struct error *err)
{
	const char *name = record_text(arguments, holdings[kind].noun);
	const struct call *holder = name ? find_holder(calls, name) : NULL;

	if (name && (!holder || holder->tool->makes != kind))
		return refuse_name(holdings[kind].noun, name, err);
	return 0;
}

/* What is being made or removed counts, but not a worker that has answered and is leaving. */
static int check_room(struct calls *calls, enum holding kind, struct error *err)
{
	const struct settings *settings = &calls->grant->settings;
	const struct call *call;
	uint64_t count = 0;

	TAILQ_FOREACH(call, &calls->list, link)
		count += call->tool->makes == kind &&
			 (call->held || call->caller.id || call->is_ending);
	if (kind == HOLDS_NOTHING && count >= COMMANDS_MAX)
		return error_set(err, "%d calls are under way: wait for one, or cancel it",
				 COMMANDS_MAX);
	if (kind == HOLDS_SANDBOX && count >= settings->sandboxes_max)
		return error_set(err, "the limit on sandboxes is %" PRIu64 ": remove one first",
				 count);
	if (kind == HOLDS_SNAPSHOT && count >= settings->snapshots_max)
		return error_set(err, "the limit on snapshots is %" PRIu64 ": remove one first",
				 count);
	return 0;
}

static void work(struct worker *worker)
{
	struct call *call = container_of(worker, struct call, worker);

	task_run(&call->task, call->tool);
}

static void reported(struct worker *worker, json_t *report)
{
	struct call *call = container_of(worker, struct call, worker);
	const struct tool *tool = call->tool;
	json_t *result = json_object_get(report, "result");
	struct error err;

	if (call->is_ending)
		return;
	if (result && tool->finish && tool->finish(&call->task, worker, result, &err) < 0) {
		conclude(call, failure(err.message));
		return;
	}
	if (result && tool->makes)
		call->held = json_incref(result);
	conclude(call, json_incref(result ?: report));
}

static void free_call(struct call *call)
{
	forget_caller(call);
	entry_close(&call->task.snapshot);
	json_decref(call->held);
	free(call);
}

static void ended(struct worker *worker)
{
	struct call *call = container_of(worker, struct call, worker);

	/* Only `remove` waits for a worker that has made something. */
	if (call->caller.id)
		conclude(call, call->held ? json_pack("{s:s}", "removed", call->task.name) :
					    failure("the call's process on the host has died"));
	TAILQ_REMOVE(&call->calls->list, call, link);
	/* It may have been killed with a draft in hand. */
	if (call->tool->makes)
		store_sweep();
	free_call(call);
}

/* The server keeps each snapshot's draft open, so that a later worker can inherit it. */
static int start_worker(struct call *call, struct error *err)
{
	const char *name = record_text(call->task.arguments, holdings[HOLDS_SNAPSHOT].noun);
	const struct call *source = name ? find_holder(call->calls, name) : NULL;
	struct entry *snapshot = &call->task.snapshot;

	if (call->tool->makes == HOLDS_SNAPSHOT && entry_draft(snapshot, ENTRY_SNAPSHOT, err) < 0)
		return -1;
	if (source) {
		*snapshot = source->task.snapshot;
		snapshot->record = NULL;
	}
	snapshot->is_transient = true;
	call->worker.kept_fd = snapshot->fd ? &snapshot->fd : NULL;

	int result = worker_start(&call->worker, call->calls->loop, err);

	if (source)
		*snapshot = (struct entry){ 0 };
	return result;
}

static int start(struct calls *calls, const struct rpc_caller *caller, const struct tool *tool,
		 json_t *arguments, struct error *err)
{
	size_t limit = calls->grant->settings.output_max;
	const struct capture both_ends = { limit / 2, limit - limit / 2 }, only_start = { limit };
	struct call *call = malloc(sizeof(*call));
	uint32_t number;

	if (!call)
		return error_errno(err, "cannot start the call");
	*call = (struct call){
		.calls = calls,
		.tool = tool,
		.task = { calls->grant, json_incref(arguments) },
		.worker = { .main = work,
			    .reported = reported,
			    .ended = ended,
			    .out.capture = tool->keeps_only_start ? only_start : both_ends,
			    .err.capture = both_ends },
	};
	random_fill(&number, sizeof(number));
	if (tool->makes)
		text_format(call->task.name, sizeof(call->task.name), "%s-%08" PRIx32,
			    holdings[tool->makes].stem, number);
	if (start_worker(call, err) < 0) {
		free_call(call);
		return -1;
	}
	await(call, caller);
	TAILQ_INSERT_TAIL(&calls->list, call, link);
	return 0;
}

static json_t *list(struct calls *calls)
{
	json_t *held[] = { [HOLDS_SANDBOX] = json_array(), [HOLDS_SNAPSHOT] = json_array() };
	const struct call *call;

	TAILQ_FOREACH(call, &calls->list, link)
		if (is_holding(call))
			json_array_append(held[call->tool->makes], call->held);
	return json_pack("{s:o, s:o, s:o}", "sandboxes", held[HOLDS_SANDBOX], "snapshots",
			 held[HOLDS_SNAPSHOT], "allowed", grant_describe(calls->grant));
}

static int remove_held(struct calls *calls, const struct rpc_caller *caller, const char *name,
		       struct error *err)
{
	struct call *holder = find_holder(calls, name);

	if (!holder)
		return refuse_name("sandbox or snapshot", name, err);
	await(holder, caller);
	end(holder);
	return 0;
}

static int begin(struct calls *calls, const struct rpc_caller *caller, const struct tool *tool,
		 json_t *arguments, struct error *err)
{
	if (parameters_check(tool->parameters, arguments, err) < 0)
		return -1;
	if (tool == &tool_list) {
		answer(calls, caller, list(calls));
		return 0;
	}
	if (tool == &tool_remove)
		return remove_held(calls, caller, record_text(arguments, "name"), err);
	if ((tool->check && tool->check(calls->grant, arguments, err) < 0) ||
	    check_name(calls, arguments, HOLDS_SANDBOX, err) < 0 ||
	    check_name(calls, arguments, HOLDS_SNAPSHOT, err) < 0 ||
	    check_room(calls, tool->makes, err) < 0)
		return -1;
	return start(calls, caller, tool, arguments, err);
}

static const struct tool *find_tool(const char *name)
{
	ARRAY_FOR_EACH(tool, tools)
		if (name && text_equal(name, (*tool)->name))
			return *tool;
	return NULL;
}

void calls_begin(struct calls *calls, const struct rpc_caller *caller, json_t *params)
{
	const struct tool *tool = find_tool(rpc_text(params, "name"));
	struct error err;

	if (find_waiting(calls, caller->id))
		rpc_write(calls->out, rpc_error(caller, RPC_INVALID_REQUEST,
						"a call with this id is under way"));
	else if (!tool)
		rpc_write(calls->out, rpc_error(caller, RPC_INVALID_PARAMS,
						"there is no such tool: tools/list gives them"));
	else if (begin(calls, caller, tool, json_object_get(params, "arguments"), &err) < 0)
		answer(calls, caller, failure(err.message));
}

void calls_cancel(struct calls *calls, const json_t *id)
{
	struct call *call = find_waiting(calls, id);

	if (!call)
		return;
	forget_caller(call);
	end(call);
}

void calls_end(struct calls *calls)
{
	struct call *call;

	TAILQ_FOREACH(call, &calls->list, link) {
		forget_caller(call);
		end(call);
	}
}
