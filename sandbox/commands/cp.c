/* hutch cp */
#include <inttypes.h>

#include "base/text.h"
#include "sandbox/audit/copy.h"
#include "sandbox/commands/commands.h"
#include "sandbox/copy.h"
#include "sandbox/execute.h"
#include "sandbox/record.h"
#include "sandbox/units.h"

struct place {
	char sandbox[NAME_MAX + 1]; /* empty for the host */
	const char *path;
};

static const struct option_spec cp_options[] = {
	{ "user", "USER[:GROUP]", option_string, SETTING(user),
	  "Who owns what is copied in (default: whoever runs the sandbox's commands)", 0, 'u' },
	{ 0 },
};

static int parse_place(const char *operand, struct place *place, struct error *err)
{
	size_t length = strcspn(operand, ":/");

	*place = (struct place){ .path = operand };
	if (text_equal(operand, "-"))
		return error_set(err, "cp takes no stream: use 'hutch exec -i', or ./- for a file");
	if (length && operand[length] == ':' && *operand != '.') {
		text_format(place->sandbox, sizeof(place->sandbox), "%.*s", (int)length, operand);
		place->path += length + 1;
	}
	if (!*place->path)
		return error_set(err, "'%s' needs a path, as in: %s/tmp", operand, operand);
	return 0;
}

static void advise_room(const json_t *spec, struct error *err)
{
	char size[16];

	text_append(err->message, sizeof(err->message), ": make room, or raise --disk from %s",
		    units_format_size(size, sizeof(size), record_number(spec, "disk_mib") * MIB));
}

static void show_hint(const char *text)
{
	fprintf(stderr, "hutch: %s\n", text);
}

/* The guest knows no better name for any fault of the host's disk, but the keeper may. */
static void explain_io_error(struct session *session)
{
	struct error ignored;

	session->show_hint = show_hint;
	(void)!session_ask(session, "ping", &ignored);
}

static int transfer(const struct place *from, const struct place *to, const char *owner,
		    struct copy_totals *totals, struct error *err)
{
	AUTO_SESSION struct session session = { 0 };
	struct audit_copy audit;

	if (session_open(&session, *to->sandbox ? to->sandbox : from->sandbox, err) < 0)
		return -1;

	AUTO_CLOSE int fd = session_dial(&session, err);

	if (fd < 0)
		return session_failure(&session, err);
	owner = owner ?: execute_default_user(session.spec);
	if (audit_copy_begin(&audit, session.audit_id, *to->sandbox, from->path, to->path, err) < 0)
		return -1;

	int result = *to->sandbox ? copy_to_guest(fd, from->path, to->path, owner, totals, err) :
				    copy_from_guest(fd, from->path, to->path, totals, err);

	audit_copy_end(&audit, totals, result < 0 ? err : NULL);
	if (result == 0)
		return 0;
	if (err->code == ECONNRESET)
		session_explain_loss(&session, err);
	if (*to->sandbox && strstr(err->message, strerror(ENOSPC)))
		advise_room(session.spec, err);
	if (strstr(err->message, strerror(EIO)))
		explain_io_error(&session);
	return session_failure(&session, err);
}

static int cp(const struct settings *settings, struct error *err)
{
	struct copy_totals totals = { 0 };
	struct place from, to;

	if (parse_place(settings->operands[0], &from, err) < 0 ||
	    parse_place(settings->operands[1], &to, err) < 0)
		return -1;
	if (!*from.sandbox && !*to.sandbox)
		return error_set(err, "one side must be in a sandbox, as in: hutch cp %s NAME:/tmp",
				 from.path);
	if (*from.sandbox && *to.sandbox)
		return error_set(err, "one side must be on the host: copy in two steps, or put ./ "
				      "before a file's name that has a colon");
	if (*from.sandbox && settings->user)
		return error_set(err, "--user is for copying in: what is copied out is yours");

	int code = transfer(&from, &to, settings->user, &totals, err);

	if (totals.skipped)
		fprintf(stderr,
			"hutch: devices, FIFOs and sockets are not copied: left out %" PRIu64 "\n",
			totals.skipped);
	return code;
}

const struct command command_cp = {
	.name = "cp",
	.operands = "SOURCE DESTINATION",
	.summary = "Copy a file or a directory into or out of a sandbox",
	.details =
		"One side is NAME:PATH. If DESTINATION is a directory, SOURCE goes inside it, and\n"
		"SOURCE/. copies only the contents. Modes, times and links are kept. What is copied\n"
		"out is written only below DESTINATION, through no link, and with no set-id bit.",
	.examples = "hutch cp ./project base:/src\nhutch cp base:/src/dist/. ./dist\n",
	.operands_min = 2,
	.operands_max = 2,
	.options = { cp_options },
	.run = cp,
};
