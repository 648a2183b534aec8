/*
 * The MCP server's side of a session. No worker is started: the input plays the client, and also
 * says what the workers' commands print and when they end. Every answer must be a line of JSON.
 */
#include "base/utf8.h"
#include "sandbox/mcp/encoding.h"
#include "sandbox/mcp/methods.h"
#include "tests/fuzz/fuzz.h"

static struct calls calls;
static struct rpc_reader reader;
static struct job {
	struct worker *worker; /* NULL while it is free */
	bool has_reported;
} jobs[4];

STAND_IN(int, worker_start, struct worker *worker, struct loop *loop, struct error *error)
{
	ARRAY_FOR_EACH(job, jobs)
		if (!job->worker) {
			*job = (struct job){ worker };
			return 0;
		}
	return error_set(error, "there are no more processes");
}

STAND_IN(void, worker_ask_to_end, const struct worker *worker)
{
}

STAND_IN(int, entry_draft, struct entry *entry, enum entry_kind kind, struct error *error)
{
	return 0;
}

STAND_IN(void, store_sweep, void)
{
}

static void send_bytes(struct job *job, struct input step)
{
	struct rpc_message message;

	while (step.left) {
		take_bytes(&step, rpc_read(&reader, step.data, step.left, &message));
		methods_serve(&calls, &message);
		rpc_message_free(&message);
	}
}

static void print(struct job *job, struct input step)
{
	bool is_error = take_u8(&step) & 1;
	AUTO_FREE uint8_t *exact = input_copy(step);
	AUTO_BUF struct buf text = { 0 };

	utf8_append(&text, exact, step.left);

	json_auto_t *string = encoding_string(&text);

	ck_assert_msg(string, "Jansson does not take the repaired text for UTF-8");
	if (job->worker && step.left)
		capture_add(is_error ? &job->worker->err.capture : &job->worker->out.capture,
			    step.data, step.left);
}

static void report(struct job *job, struct input step)
{
	json_auto_t *said = step.left ? json_pack("{s:{s:i}}", "result", "exit_code", *step.data) :
					json_pack("{s:s}", "error", "it has failed");

	if (job->worker && !job->has_reported)
		job->worker->reported(job->worker, said);
	job->has_reported = true;
}

static void end(struct job *job, struct input step)
{
	struct worker *worker = take_pointer(&job->worker);

	if (!worker)
		return;
	buf_free(&worker->out.capture.kept);
	buf_free(&worker->err.capture.kept);
	worker->ended(worker);
}

/* What write_file's worker does with its content. */
static void decode(struct job *job, struct input step)
{
	AUTO_FREE char *exact = input_copy(step);
	AUTO_BUF struct buf bytes = { 0 };
	AUTO_BUF struct buf text = { 0 };
	AUTO_BUF struct buf again = { 0 };

	if (!base64_decode(&bytes, exact, step.left) || !bytes.length)
		return;
	base64_append(&text, bytes.data, bytes.length);
	ck_assert(base64_decode(&again, (const char *)text.data, text.length));
	ck_assert(again.length == bytes.length && !memcmp(again.data, bytes.data, bytes.length));
}

static void (*const actions[])(struct job *job, struct input step) = {
	send_bytes, print, report, end, decode,
};

static void check_answers(const struct buf *out)
{
	ck_assert_msg(!out->failed, "an answer could not be made, which ends the server");
	for (size_t at = 0, length; at < out->length; at += length + 1) {
		const char *line = (const char *)out->data + at;

		length = (const char *)memchr(line, '\n', out->length - at) - line;

		json_auto_t *answer = json_loadb(line, length, JSON_ALLOW_NUL, NULL);

		ck_assert(!json_object_get(answer, "result") != !json_object_get(answer, "error"));
	}
}

void fuzz_one(struct input in)
{
	json_auto_t *spec = json_pack("{s:[]}", "allow");
	struct input step = next_step(&in);
	struct grant grant = {
		{ .sandboxes_max = 2, .snapshots_max = 1, .output_max = 16 + take_u8(&step) }, spec
	};
	AUTO_BUF struct buf out = { 0 };

	calls = (struct calls){ .grant = &grant, .out = &out };
	reader = (struct rpc_reader){ 0 };
	TAILQ_INIT(&calls.list);
	while (take_step(&in, &step)) {
		__auto_type action = *take_choice(&step, actions);
		struct job *job = take_choice(&step, jobs);

		action(job, step);
	}
	calls_end(&calls);
	ARRAY_FOR_EACH(job, jobs)
		end(job, step);
	ck_assert(TAILQ_EMPTY(&calls.list));
	check_answers(&out);
	buf_free(&reader.line);
}
