/* hutch audit, and hutch audits ls and prune */
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/audit/reader.h"
#include "sandbox/audit/shelf.h"
#include "sandbox/audit/timeline.h"
#include "sandbox/commands/commands.h"
#include "sandbox/listing.h"
#include "sandbox/record.h"
#include "sandbox/session.h"
#include "sandbox/units.h"

#define FOLLOW_PAUSE_MS 100
#define KEEPER_PATIENCE_MS 5000

static const struct option_spec audit_options[] = {
	{ "follow", NULL, option_switch, SETTING(follow), "Go on until the sandbox stops", 0, 'f' },
	{ "json", NULL, option_switch, SETTING(json), "Print JSON Lines" },
	{ 0 },
};

static const struct option_spec prune_options[] = {
	{ "older-than", "TIME", units_time_ms, SETTING(age_ms),
	  "Only those with no record as recent as this" },
	{ 0 },
};

/* Brings in what the guest has yet to report. A keeper that is stuck must not hide the log. */
static void ask_keeper_to_settle(const char *id)
{
	AUTO_ENTRY struct entry sandbox = { 0 };
	AUTO_SESSION struct session session = { 0 };
	struct error err;

	if (!audit_open_sandbox(id, &sandbox) || session_join(&session, &sandbox, &err) < 0)
		return;
	session.patience_ms = KEEPER_PATIENCE_MS;
	if (session_ask(&session, "settle", &err) < 0 && session.was_refused)
		fprintf(stderr, "hutch: %s\n", err.message);
}

static int print_records(struct audit_reader *reader, bool is_final, bool as_json,
			 struct error *err)
{
	while (!ferror(stdout)) {
		AUTO_BUF struct buf text = { 0 };
		json_auto_t *record = NULL;

		if (audit_read(reader, is_final, &record, err) < 0)
			return -1;
		if (!record)
			break;
		if (as_json) {
			audit_append_json(&text, record);
			buf_printf(&text, "\n");
		} else {
			audit_append_timeline(&text, record);
		}
		if (text.failed)
			return error_set(err, "there is no memory for a record");
		fwrite(text.data, 1, text.length, stdout);
	}
	return 0;
}

static int audit(const struct settings *settings, struct error *err)
{
	char id[AUDIT_ID_SIZE], path[PATH_MAX];

	if (audit_find(settings->operands[0], id, err) < 0 || audit_path(id, path, err) < 0)
		return -1;

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_AUDIT_READER struct audit_reader reader = { fd };

	if (fd < 0)
		return error_errno(err, "cannot open the audit log %s", path);
	ask_keeper_to_settle(id);
	for (;;) {
		bool is_final = !audit_has_writer(fd);

		if (print_records(&reader, is_final, settings->json, err) < 0)
			return error_prefix(err, "cannot use the audit log %s", path);
		if (fflush(stdout) || ferror(stdout))
			return error_errno(err, "cannot write to standard output");
		/* With no events, poll() still tells when the reader of a pipe has left. */
		if (is_final || !settings->follow ||
		    poll(&(struct pollfd){ STDOUT_FILENO }, 1, FOLLOW_PAUSE_MS) > 0)
			return 0;
	}
}

struct facts {
	char path[PATH_MAX];
	struct stat status;
	bool is_in_use;
};

/* False if the log has gone. */
static bool gather_facts(const char *id, struct facts *facts)
{
	AUTO_ENTRY struct entry sandbox = { 0 };
	struct error ignored;

	if (audit_path(id, facts->path, &ignored) < 0)
		return false;

	AUTO_CLOSE int fd = open(facts->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &facts->status) < 0)
		return false;
	facts->is_in_use = audit_open_sandbox(id, &sandbox) || audit_has_writer(fd);
	return true;
}

static void print_log(const char *id, const struct facts *facts, bool as_json, int id_width)
{
	char name[AUDIT_ID_SIZE], size[16], written[32] = "";
	struct tm fields;

	if (gmtime_r(&facts->status.st_mtime, &fields))
		strftime(written, sizeof(written), "%FT%TZ", &fields);
	if (!as_json) {
		printf("%-*s  %-7s  %-20s  %s\n", id_width, id,
		       units_format_size(size, sizeof(size), (uint64_t)facts->status.st_size),
		       written, facts->is_in_use ? "exists" : "removed");
		return;
	}
	audit_name_of(id, name);

	json_auto_t *description =
		json_pack("{s:o, s:o, s:I, s:s, s:b, s:o}", "id", audit_text(id), "name",
			  audit_text(name), "bytes", (json_int_t)facts->status.st_size, "written",
			  written, "in_use", facts->is_in_use, "path", audit_text(facts->path));

	json_dumpf(description, stdout, 0);
}

static int ls(const struct settings *settings, struct error *err)
{
	AUTO_NAMES struct store_names ids = { 0 };
	int id_width = strlen("ID");
	size_t printed = 0;
	struct audit_range range;
	struct facts facts;

	if (audit_list(&ids, err) < 0 || audit_select(&ids, settings->operands[0], &range, err) < 0)
		return -1;
	for (size_t i = range.first; i < range.end; i++)
		id_width = MAX(id_width, (int)strlen(store_name(&ids, i)));
	if (settings->json)
		putchar('[');
	else if (!settings->quiet)
		printf("%-*s  %-7s  %-20s  SANDBOX\n", id_width, "ID", "SIZE", "WRITTEN");
	for (size_t i = range.first; i < range.end; i++) {
		const char *id = store_name(&ids, i);

		if (settings->quiet && !settings->json) {
			puts(id);
		} else if (gather_facts(id, &facts)) {
			if (settings->json)
				fputs(printed++ ? ",\n" : "\n", stdout);
			print_log(id, &facts, settings->json, id_width);
		}
	}
	if (settings->json)
		puts(printed ? "\n]" : "]");
	return 0;
}

static uint64_t age_ms(const struct stat *status)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	uint64_t written_ns =
		(uint64_t)status->st_mtim.tv_sec * NS_PER_S + (uint64_t)status->st_mtim.tv_nsec;

	return (now_ns - MIN(now_ns, written_ns)) / NS_PER_MS;
}

static int prune_named(const struct store_names *ids, const char *name, uint64_t min_age_ms,
		       struct error *err)
{
	struct audit_range range;
	struct facts facts;

	if (audit_select(ids, name, &range, err) < 0)
		return -1;
	for (size_t i = range.first; i < range.end; i++) {
		const char *id = store_name(ids, i);

		if (!gather_facts(id, &facts) || age_ms(&facts.status) < min_age_ms)
			continue;
		if (facts.is_in_use && name)
			fprintf(stderr, "hutch: kept %s, as its sandbox exists\n", id);
		if (facts.is_in_use)
			continue;
		if (unlink(facts.path) < 0 && errno != ENOENT)
			return error_errno(err, "cannot delete %s", facts.path);
		puts(id);
	}
	return 0;
}

static int prune(const struct settings *settings, struct error *err)
{
	AUTO_NAMES struct store_names ids = { 0 };
	int code = EXIT_SUCCESS;
	struct error failure;

	if (audit_list(&ids, err) < 0)
		return -1;
	if (!settings->operand_count)
		return prune_named(&ids, NULL, settings->age_ms, err);
	for (char **name = settings->operands; *name; name++) {
		if (prune_named(&ids, *name, settings->age_ms, &failure) < 0) {
			command_report(&failure);
			code = EXIT_HUTCH_FAILED;
		}
	}
	return code;
}

const struct command command_audit = {
	.name = "audit",
	.operands = "NAME",
	.summary = "Print what a sandbox ran, wrote and contacted",
	.details = "The log outlives the sandbox. Of several that had the name, this is the last;\n"
		   "for another, give its id from 'hutch audits ls'. Times are in UTC.",
	.examples = "hutch audit job\nhutch audit --follow --json job\n",
	.operands_min = 1,
	.operands_max = 1,
	.options = { audit_options },
	.run = audit,
};

const struct command command_audits_ls = {
	.name = "audits ls",
	.operands = "[NAME]",
	.summary = "List audit logs",
	.examples = "hutch audits ls job\n",
	.operands_max = 1,
	.options = { listing_options },
	.run = ls,
};

const struct command command_audits_prune = {
	.name = "audits prune",
	.operands = "[NAME...]",
	.summary = "Delete the audit logs of sandboxes that have been removed",
	.details = "With names or ids, only those logs. It prints the id of each that it deletes.",
	.examples = "hutch audits prune --older-than 30d\nhutch audits prune job\n",
	.operands_max = ANY_NUMBER,
	.options = { prune_options },
	.run = prune,
};
