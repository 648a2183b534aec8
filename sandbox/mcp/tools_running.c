/*
 * The tools that run a command in a sandbox. Those for files do so too, which gives them the user,
 * the directory and the time limit of any other, and leaves a path nothing to mean on the host.
 */
#include <inttypes.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/formats/json_text.h"
#include "base/text.h"
#include "base/utf8.h"
#include "sandbox/command.h"
#include "sandbox/execute.h"
#include "sandbox/mcp/encoding.h"
#include "sandbox/mcp/tool.h"
#include "sandbox/record.h"

#define SHELL "/bin/sh"
#define NUMBER_SIZE sizeof("18446744073709551615")

#define PATH_PARAMETER                                                                             \
	{                                                                                          \
		"path", PARAMETER_TEXT, "In the sandbox: absolute, or from its working directory", \
			.is_required = true                                                        \
	}

static const char read_script[] =
	"if [ -e \"$1\" ] && [ ! -f \"$1\" ]; then echo 'it is not a regular file' >&2; exit 1; fi\n"
	"exec <\"$1\" && tail -c \"+$2\" | head -c \"$3\"";
static const char write_script[] =
	"case $1 in */*) [ -d \"${1%/*}/\" ] || mkdir -p -- \"${1%/*}\" || exit; esac\n"
	"exec cat >\"$1\"";

static int set_input(const void *data, size_t length, struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);

	if (fd < 0 || fd_pwrite_all(fd, data, length, 0) < 0 || dup2(fd, STDIN_FILENO) < 0)
		return error_errno(err, "cannot keep the command's input");
	return 0;
}

/* Each has a value, so none can ask for one of the host's. The list borrows from `pairs`. */
static int add_variables(struct option_list *list, json_t *pairs, json_t *given, struct error *err)
{
	const char *name;
	json_t *value;

	json_object_foreach(given, name, value)
		if (json_array_append_new(
			    pairs, json_sprintf("%s=%s", name, json_string_value(value))) < 0)
			return error_set(err, "there is no memory for the variables");
	return execute_add_strings(list, pairs, err);
}

/* The result gets the exit code, and an "error" if the command did not end by itself. */
static int run(struct task *task, const char *const *argv, struct error *err)
{
	const json_t *arguments = task->arguments;
	uint64_t timeout_ms = record_number(arguments, "timeout_seconds") * 1000 ?:
				      task->grant->settings.exec_timeout_ms;
	CLEANUP(option_list_free) struct option_list variables = { 0 };
	AUTO_SESSION struct session session = { 0 };
	json_auto_t *pairs = json_array();

	if (add_variables(&variables, pairs, json_object_get(arguments, "env"), err) < 0 ||
	    task_open_sandbox(task, &session, err) < 0)
		return -1;

	const struct settings settings = {
		.variables = variables,
		.directory = record_text(arguments, "workdir"),
		.interactive = true,
		.kill_on_signal = true,
	};
	int code = execute(&session, (char *const *)argv, &settings, timeout_ms, err);

	if (code < 0)
		return -1;
	if (code == EXIT_TIMED_OUT && err->message[0] && !session.stopping)
		error_format(err, ERROR_PLAIN, "the command was killed at its time limit of %g s",
			     (double)timeout_ms / 1000);
	json_object_update_new(task->result,
			       json_pack("{s:i, s:o*}", "exit_code", code, "error",
					 err->message[0] ? json_from_text(err->message) : NULL));
	return 0;
}

static int check_exec(const struct grant *grant, const json_t *arguments, struct error *err)
{
	uint64_t limit_ms = grant->settings.exec_timeout_ms;

	if (record_number(arguments, "timeout_seconds") > limit_ms / 1000)
		return error_set(
			err,
			"the operator allows a command at most %g s: put a longer one in the "
			"background, with its output in a file",
			(double)limit_ms / 1000);
	return 0;
}

static int exec(struct task *task, struct error *err)
{
	const char *argv[] = { SHELL, "-c", record_text(task->arguments, "command"), NULL };
	const json_t *input = json_object_get(task->arguments, "stdin");

	if (set_input(json_string_value(input), json_string_length(input), err) < 0)
		return -1;
	return run(task, argv, err);
}

static int finish_exec(const struct task *task, const struct worker *worker, json_t *result,
		       struct error *err)
{
	if (record_set(result, "stdout", capture_text(&worker->out.capture), err) < 0)
		return -1;
	return record_set(result, "stderr", capture_text(&worker->err.capture), err);
}

/* A pipeline's exit code hides the failure of its first part, but a script that works is silent. */
static int check_script(const struct task *task, const char *verb, const struct worker *worker,
			json_t *result, struct error *err)
{
	json_auto_t *complaint = capture_text(&worker->err.capture);
	const char *why = record_text(result, "error") ?: json_string_value(complaint) ?: "";
	bool is_complaint = *why && !text_after(why, "hutch: ");

	if (record_number(result, "exit_code") || is_complaint)
		return error_set(err, "cannot %s %.255s: %s", verb,
				 record_text(task->arguments, "path"),
				 *why ? why : "the shell in the sandbox failed");
	json_object_del(result, "exit_code");
	return 0;
}

/* One byte more than is kept shows whether the file goes on. */
static int read_file(struct task *task, struct error *err)
{
	char first[NUMBER_SIZE], count[NUMBER_SIZE];
	const char *path = record_text(task->arguments, "path");
	const char *argv[] = { SHELL, "-c", read_script, "sh", path, first, count, NULL };

	text_format(first, sizeof(first), "%" PRIu64, record_number(task->arguments, "offset") + 1);
	text_format(count, sizeof(count), "%" PRIu64, task->grant->settings.output_max + 1);
	return run(task, argv, err);
}

static int finish_read(const struct task *task, const struct worker *worker, json_t *result,
		       struct error *err)
{
	const struct capture *file = &worker->out.capture;
	bool is_base64 = record_flag(task->arguments, "base64"), is_cut = capture_is_cut(file);
	AUTO_BUF struct buf content = { .failed = file->kept.failed };
	size_t length = file->kept.length, replaced = 0;

	if (check_script(task, "read", worker, result, err) < 0)
		return -1;
	if (is_cut && !is_base64)
		length = utf8_whole_length(file->kept.data, length);
	if (is_base64)
		base64_append(&content, file->kept.data, length);
	else
		replaced = utf8_append(&content, file->kept.data, length);

	uint64_t next = MIN(record_number(task->arguments, "offset") + length, INT64_MAX);

	json_object_update_new(
		result, json_pack("{s:b, s:o*, s:o*}", "cut", is_cut, "next_offset",
				  is_cut ? json_integer((json_int_t)next) : NULL, "replaced_bytes",
				  replaced ? json_integer((json_int_t)replaced) : NULL));
	return record_set(result, "content", encoding_string(&content), err);
}

static int write_file(struct task *task, struct error *err)
{
	const char *path = record_text(task->arguments, "path");
	const char *argv[] = { SHELL, "-c", write_script, "sh", path, NULL };
	const json_t *content = json_object_get(task->arguments, "content");
	AUTO_BUF struct buf bytes = { 0 };

	if (!record_flag(task->arguments, "base64"))
		buf_append(&bytes, json_string_value(content), json_string_length(content));
	else if (!base64_decode(&bytes, json_string_value(content), json_string_length(content)))
		return error_set(err, "'content' is not base64, so nothing was written");
	if (bytes.failed)
		return error_set(err, "there is no memory for the content");
	if (set_input(bytes.data, bytes.length, err) < 0 || run(task, argv, err) < 0)
		return -1;
	return record_set(task->result, "bytes", json_integer((json_int_t)bytes.length), err);
}

static int finish_write(const struct task *task, const struct worker *worker, json_t *result,
			struct error *err)
{
	return check_script(task, "write", worker, result, err);
}

const struct tool tool_exec = {
	.name = "exec",
	.description =
		"Run a shell command in a sandbox, and return its exit code, stdout and stderr. Of long "
		"output only the start and the end are returned. Each call has a new shell, but files "
		"and background processes stay.",
	.parameters =
		(const struct parameter[]){
			SANDBOX_PARAMETER,
			{ "command", PARAMETER_TEXT, "For " SHELL " -c", .is_required = true },
			{ "stdin", PARAMETER_DATA, "Its input; empty by default" },
			{ "workdir", PARAMETER_TEXT, "The directory to start in" },
			{ "env", PARAMETER_VARIABLES, "Environment variables to set" },
			{ "timeout_seconds", PARAMETER_NUMBER,
			  "When to kill it and its children; by default, and at most, as list says" },
			{ 0 },
		},
	.effect = TOOL_CHANGES,
	.check = check_exec,
	.work = exec,
	.finish = finish_exec,
};

const struct tool tool_read_file = {
	.name = "read_file",
	.description =
		"Read a file in a sandbox. If the result says that it was cut, call again with its "
		"next_offset. If it has replaced_bytes, the file is not UTF-8: use base64.",
	.parameters =
		(const struct parameter[]){
			SANDBOX_PARAMETER,
			PATH_PARAMETER,
			{ "offset", PARAMETER_NUMBER, "How many bytes to skip" },
			{ "base64", PARAMETER_FLAG, "Return the content as base64" },
			{ 0 },
		},
	.effect = TOOL_READS,
	.keeps_only_start = true,
	.work = read_file,
	.finish = finish_read,
};

const struct tool tool_write_file = {
	.name = "write_file",
	.description = "Create or overwrite a file in a sandbox, and make its missing directories.",
	.parameters =
		(const struct parameter[]){
			SANDBOX_PARAMETER,
			PATH_PARAMETER,
			{ "content", PARAMETER_DATA, "All that the file is to hold",
			  .is_required = true },
			{ "base64", PARAMETER_FLAG, "The content is base64" },
			{ 0 },
		},
	.effect = TOOL_CHANGES,
	.work = write_file,
	.finish = finish_write,
};
