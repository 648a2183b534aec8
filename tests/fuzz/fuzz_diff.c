/* hutch diff. The first step has its settings, and each of the others is a frame of the agent's. */
#include <stdio.h>
#include <sys/socket.h>

#include "sandbox/commands/commands.h"
#include "sandbox/session.h"
#include "tests/fuzz/fuzz.h"

static int ends[2];

STAND_IN(int, session_open, struct session *session, const char *name, struct error *error)
{
	return 0;
}

STAND_IN(int, session_dial, struct session *session, struct error *error)
{
	return ends[1];
}

STAND_IN(void, session_explain_loss, struct session *session, struct error *error)
{
}

static int run_into(FILE *output, const struct settings *settings)
{
	FILE *own = stdout;

	ck_assert(output);
	stdout = output;

	int code = command_diff.run(settings, &err);

	stdout = own;
	fclose(output);
	return code;
}

/* A reader that has gone, or a disk that is full. */
static ssize_t fail_to_write(void *code, const char *data, size_t length)
{
	errno = *(int *)code;
	return 0;
}

static FILE *open_failing(int *code)
{
	FILE *file = fopencookie(code, "w", (cookie_io_functions_t){ .write = fail_to_write });

	ck_assert(file && setvbuf(file, NULL, _IONBF, 0) == 0);
	return file;
}

static void run_and_read(const struct settings *settings)
{
	AUTO_FREE char *text = NULL;
	size_t length = 0;
	int code = run_into(open_memstream(&text, &length), settings);

	ck_assert(text && strlen(text) == length);

	json_auto_t *parsed = json_loads(text, JSON_ALLOW_NUL, NULL);

	ck_assert(code || !settings->json || json_is_array(parsed));
	for (char *rest = text; rest;)
		assert_printable(strsep(&rest, "\n"));
}

void fuzz_one(struct input in)
{
	static const int errors[] = { 0, 0, EPIPE, ENOSPC };
	struct input first = next_step(&in);
	struct settings settings = { .operands = (char *[]){ (char[]){ "box" } },
				     .json = take_u8(&first) & 1 };
	int error = *take_choice(&first, errors);

	ck_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	for (struct input step; take_step(&in, &step);)
		input_send_frame(step, ends[0]);
	shutdown(ends[0], SHUT_WR);
	if (error)
		run_into(open_failing(&error), &settings);
	else
		run_and_read(&settings);
	assert_printable(err.message);
	close(ends[0]);
}
