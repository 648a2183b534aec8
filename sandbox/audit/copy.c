#include "sandbox/audit/copy.h"

#include "base/text.h"

static json_t *describe_host_path(const char *path)
{
	char directory[PATH_MAX], whole[2 * PATH_MAX];

	if (*path == '/' || !getcwd(directory, sizeof(directory)))
		return audit_text(path);
	text_format(whole, sizeof(whole), "%s/%s", directory, path);
	return audit_text(whole);
}

int audit_copy_begin(struct audit_copy *audit, const char *log_id, bool is_inward, const char *from,
		     const char *to, struct error *err)
{
	if (audit_open(&audit->log, log_id, err) < 0)
		return -1;
	audit_make_tag(audit->id);
	audit_write(&audit->log, AUDIT_HOST, "copy",
		    json_pack("{s:s, s:s, s:o, s:o}", "copy", audit->id, "direction",
			      is_inward ? "in" : "out", "from",
			      is_inward ? describe_host_path(from) : audit_text(from), "to",
			      is_inward ? audit_text(to) : describe_host_path(to)));
	return 0;
}

void audit_copy_end(struct audit_copy *audit, const struct copy_totals *totals,
		    const struct error *failure)
{
	audit_write(&audit->log, AUDIT_HOST, "copied",
		    json_pack("{s:s, s:I, s:I, s:I, s:I, s:o*}", "copy", audit->id, "files",
			      (json_int_t)totals->files, "directories",
			      (json_int_t)totals->directories, "links", (json_int_t)totals->links,
			      "bytes", (json_int_t)totals->bytes, "error",
			      failure ? audit_text(failure->message) : NULL));
	audit_close(&audit->log);
}
