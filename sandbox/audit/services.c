#include "sandbox/audit/services.h"

#include "base/text.h"

static const struct {
	enum audit_kind kind;
	bool has_bytes;
	const char *event, *reason;
} connection_events[GATEWAY_EVENT_COUNT] = {
	[GATEWAY_CONNECTED] = { AUDIT_CONNECTIONS, false, "connected" },
	[GATEWAY_CLOSED] = { AUDIT_CONNECTIONS, true, "disconnected" },
	[GATEWAY_REVOKED] = { AUDIT_CONNECTIONS, true, "disconnected", "revoked" },
	[GATEWAY_UNRESOLVED] = { AUDIT_CONNECTIONS, false, "unreached", "unresolved" },
	[GATEWAY_UNREACHABLE] = { AUDIT_CONNECTIONS, false, "unreached", "unreachable" },
	[GATEWAY_DENIED_HOST] = { AUDIT_DENIALS, false, "denied", "not_allowed" },
	[GATEWAY_DENIED_ADDRESS] = { AUDIT_DENIALS, false, "denied", "address_not_public" },
	[GATEWAY_DENIED_SITE] = { AUDIT_DENIALS, true, "denied", "site_not_allowed" },
	[GATEWAY_DENIED_HIDDEN] = { AUDIT_DENIALS, true, "denied", "site_hidden" },
	[GATEWAY_DENIED_MALFORMED] = { AUDIT_DENIALS, true, "denied", "malformed" },
	[GATEWAY_OVER_LIMIT] = { AUDIT_DENIALS, false, "denied", "too_many" },
	[GATEWAY_BAD_REQUEST] = { AUDIT_DENIALS, false, "denied", "bad_request" },
};

static const struct {
	const char *change, *refusal;
} file_events[] = {
	[FILES_CREATED] = { "created" },
	[FILES_WRITTEN] = { "written" },
	[FILES_MODE_CHANGED] = { "mode_changed" },
	[FILES_RENAMED] = { "renamed" },
	[FILES_REMOVED] = { "removed" },
	[FILES_LINKED] = { "linked" },
	[FILES_REFUSED] = { NULL, "not_permitted" },
	[FILES_REFUSED_HIDDEN] = { NULL, "hidden" },
	[FILES_REFUSED_PROTECTED] = { NULL, "protected" },
	[FILES_REFUSED_LINKED] = { NULL, "linked" },
	[FILES_REFUSED_MOVE] = { NULL, "move" },
};

static const char *known(const struct host *host)
{
	return *host->text ? host->text : NULL;
}

static json_t *count(uint64_t bytes)
{
	return json_integer((json_int_t)MIN(bytes, INT64_MAX));
}

void audit_connection(struct audit_trail *trail, const struct gateway_report *report)
{
	const __typeof__(*connection_events) *row = &connection_events[report->event];
	char subject[3 * HOST_TEXT_SIZE];

	text_format(subject, sizeof(subject), "%d %s %u %s", report->event, report->host.text,
		    report->port, report->site.text);
	audit_trail_write(trail, row->kind, subject, row->event,
			  json_pack("{s:s*, s:i, s:s*, s:s*, s:s*, s:s*, s:o*, s:o*}", "host",
				    known(&report->host), "port", report->port, "address",
				    known(&report->address), "site", known(&report->site), "reason",
				    row->reason, "error",
				    report->error ? strerrorname_np(report->error) : NULL, "sent",
				    row->has_bytes ? count(report->sent) : NULL, "received",
				    row->has_bytes ? count(report->received) : NULL));
}

void audit_gateway_failure(struct audit_trail *trail, const char *reason)
{
	audit_trail_write(trail, AUDIT_CONNECTIONS, reason, "gateway_failed",
			  json_pack("{s:s}", "reason", reason));
}

void audit_visit(struct audit_trail *trail, uint16_t guest_port, uint64_t sent, uint64_t received)
{
	char subject[sizeof("65535")];

	text_format(subject, sizeof(subject), "%u", guest_port);
	audit_trail_write(trail, AUDIT_CONNECTIONS, subject, "visited",
			  json_pack("{s:i, s:o, s:o}", "port", guest_port, "sent", count(sent),
				    "received", count(received)));
}

void audit_file(struct audit_trail *trail, enum files_event event, const char *path,
		const char *new_path)
{
	char subject[PATH_MAX];

	if (event < FILES_CREATED || event >= ARRAY_SIZE(file_events)) {
		audit_trail_miss(trail, AUDIT_FILES, 1);
		return;
	}

	const char *change = file_events[event].change;

	text_format(subject, sizeof(subject), "%d %s", event, new_path ?: path);
	audit_trail_write(trail, change ? AUDIT_FILES : AUDIT_FILE_DENIALS, subject,
			  change ? "file" : "file_denied",
			  json_pack("{s:s*, s:o, s:o*, s:s*}", "change", change, "path",
				    audit_text(path), "new_path", audit_text(new_path), "reason",
				    file_events[event].refusal));
}
