#include "sandbox/audit/lifecycle.h"

#include "sandbox/sandbox.h"

/* These hold the values of variables. */
static const char *const secret_members[] = { "env", "config" };

void audit_created(struct audit_log *log, const struct entry *sandbox)
{
	json_t *members = json_pack("{s:s}", "name", sandbox->name);

	json_object_update_missing(members, json_object_get(sandbox->record, "origin"));
	json_object_update_missing(members, sandbox_spec(sandbox));
	ARRAY_FOR_EACH(secret, secret_members)
		json_object_del(members, *secret);
	audit_write(log, AUDIT_HOST, "created", members);
}

void audit_policy(struct audit_log *log, const struct entry *sandbox)
{
	audit_write(log, AUDIT_HOST, "policy",
		    json_pack("{s:O*}", "allow", json_object_get(sandbox_spec(sandbox), "allow")));
}

void audit_stopped(struct audit_trail *trail, const char *reason, bool durably)
{
	audit_trail_wind_up(trail);
	audit_write(&trail->log, AUDIT_HOST, "stopped",
		    json_pack("{s:o}", "reason", audit_text(reason)));
	if (durably && trail->log.fd > 0)
		fdatasync(trail->log.fd);
}

void audit_removed(const struct entry *sandbox)
{
	AUTO_AUDIT_LOG struct audit_log log = { 0 };
	char id[AUDIT_ID_SIZE], path[PATH_MAX];
	struct error ignored;

	audit_get_id(sandbox, id);
	if (audit_path(id, path, &ignored) == 0 && access(path, F_OK) == 0 &&
	    audit_open(&log, id, &ignored) == 0)
		audit_write(&log, AUDIT_HOST, "removed", json_object());
}
