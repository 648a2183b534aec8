/* hutch pause, resume, stop, start and rm */
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "sandbox/commands/commands.h"
#include "sandbox/host.h"
#include "sandbox/layers.h"
#include "sandbox/sandbox.h"
#include "sandbox/session.h"

#define START_RETRY_MS 50
#define START_TRIES_MAX 1200

static int ask(const char *name, const char *request, struct error *err)
{
	AUTO_SESSION struct session session = { 0 };

	return session_open(&session, name, err) < 0 ? -1 : session_ask(&session, request, err);
}

static int pause_one(const char *name, const struct settings *settings, struct error *err)
{
	return ask(name, "pause", err);
}

static int resume_one(const char *name, const struct settings *settings, struct error *err)
{
	return ask(name, "resume", err);
}

static int stop_one(const char *name, const struct settings *settings, struct error *err)
{
	AUTO_ENTRY struct entry sandbox = { 0 };
	struct error ignored;

	if (entry_find(&sandbox, ENTRY_SANDBOX, name, err) < 0)
		return -1;
	if (!sandbox_keeper(&sandbox))
		return 0;
	if (sandbox_stop(&sandbox, err) < 0)
		return -1;
	if (entry_read(&sandbox, &ignored) == 0 &&
	    strstr(sandbox_stop_reason(&sandbox), SANDBOX_WAS_KILLED))
		fprintf(stderr, "hutch: %s: %s\n", name, sandbox_stop_reason(&sandbox));
	return 0;
}

static int boot(const char *name, struct error *err)
{
	const struct keeper_plan plan = { .start = KEEPER_BOOT };
	AUTO_SESSION struct session session = { 0 };
	AUTO_ENTRY struct entry sandbox = { 0 };

	if (entry_open(&sandbox, ENTRY_SANDBOX, name, err) < 0)
		return -1;
	if (!sandbox_keeper(&sandbox) && faccessat(sandbox.fd, BLANK_DISK_FILE, F_OK, 0) < 0 &&
	    errno == ENOENT)
		return error_set(err,
				 "sandbox '%s' has no disk, as its creation was cut short: "
				 "'hutch rm %s', and create it again",
				 name, name);
	if (host_require_needs(err) < 0)
		return -1;

	int result = session_launch(&session, &sandbox, &plan, err);

	if (session.interrupt)
		raise(session.interrupt);
	return result;
}

/* A keeper that does not answer is on its way out, or has only just come. */
static int start_one(const char *name, const struct settings *settings, struct error *err)
{
	struct error ignored;

	for (int tries = 0; tries < START_TRIES_MAX; tries++) {
		if (boot(name, err) == 0)
			return 0;
		if (err->code != EBUSY)
			return -1;
		if (ask(name, "resume", &ignored) == 0)
			return 0;
		poll(NULL, 0, START_RETRY_MS);
	}
	return error_set(err, "the keeper of sandbox '%s' does not answer: try 'hutch stop %s'",
			 name, name);
}

static int remove_one(const char *name, const struct settings *settings, struct error *err)
{
	AUTO_ENTRY struct entry sandbox = { 0 };

	if (entry_find(&sandbox, ENTRY_SANDBOX, name, err) < 0)
		return settings->force && err->code == ENOENT ? 0 : -1;
	return sandbox_destroy(&sandbox, err);
}

#define ON_EACH_SANDBOX .operands = "NAME...", .operands_min = 1, .operands_max = ANY_NUMBER

const struct command command_pause = {
	.name = "pause",
	.summary = "Freeze sandboxes, which keep their memory",
	.examples = "hutch pause base\n",
	ON_EACH_SANDBOX,
	.each = pause_one,
};

const struct command command_resume = {
	.name = "resume",
	.summary = "Let paused sandboxes go on",
	.examples = "hutch resume base\n",
	ON_EACH_SANDBOX,
	.each = resume_one,
};

const struct command command_stop = {
	.name = "stop",
	.summary = "Shut sandboxes down, keeping their disks",
	.details = "A guest that has not shut down after 30 s is killed.",
	.examples = "hutch stop base\n",
	ON_EACH_SANDBOX,
	.each = stop_one,
};

const struct command command_start = {
	.name = "start",
	.summary = "Boot stopped sandboxes from their disks",
	.examples = "hutch start base\n",
	ON_EACH_SANDBOX,
	.each = start_one,
};

const struct command command_rm = {
	.name = "rm",
	.summary = "Destroy sandboxes and their disks, whether they run or not",
	.examples = "hutch rm base\nhutch rm -f $(hutch ls -q --label job=42)\n",
	ON_EACH_SANDBOX,
	.options = { command_force_options },
	.each = remove_one,
};
