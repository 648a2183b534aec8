#include "sandbox/audit/shelf.h"

#include <dirent.h>

#include "base/text.h"

/* scandir() passes its filter nothing else. */
static const char *wanted;

static int is_wanted(const struct dirent *file)
{
	const char *rest = wanted ? text_after(file->d_name, wanted) : NULL;
	const char *suffix = strrchr(file->d_name, '.');

	if (!suffix || !text_equal(suffix, AUDIT_SUFFIX) || suffix - file->d_name >= AUDIT_ID_SIZE)
		return false;
	if (!strchr(file->d_name, AUDIT_ID_SEPARATOR))
		return false;
	return !wanted || rest == suffix || (rest && *rest == AUDIT_ID_SEPARATOR);
}

int audit_list(const char *name, struct store_names *ids, struct error *err)
{
	char path[PATH_MAX];

	if (audit_path("", path, err) < 0)
		return -1;
	*strrchr(path, '/') = '\0';
	wanted = name;

	int count = scandir(path, &ids->items, is_wanted, alphasort);

	if (count < 0 && errno != ENOENT)
		return error_errno(err, "cannot read %s", path);
	ids->count = (size_t)MAX(count, 0);
	for (size_t i = 0; i < ids->count; i++)
		*strrchr(ids->items[i]->d_name, '.') = '\0';
	if (name && !ids->count)
		return error_set(err, "there is no audit log of '%s': 'hutch audits ls' lists them",
				 name);
	return 0;
}

int audit_find(const char *name, char id[AUDIT_ID_SIZE], struct error *err)
{
	AUTO_ENTRY struct entry sandbox = { 0 };
	AUTO_NAMES struct store_names ids = { 0 };
	struct error ignored;

	if (entry_open(&sandbox, ENTRY_SANDBOX, name, &ignored) == 0) {
		audit_get_id(&sandbox, id);
		return 0;
	}
	if (audit_list(name, &ids, err) < 0)
		return -1;
	text_copy(id, AUDIT_ID_SIZE, store_name(&ids, ids.count - 1));
	return 0;
}

void audit_name_of(const char *id, char name[AUDIT_ID_SIZE])
{
	text_copy(name, AUDIT_ID_SIZE, id);
	*strchrnul(name, AUDIT_ID_SEPARATOR) = '\0';
}

/* One whose record is damaged may be that of any log of its name. */
bool audit_open_sandbox(const char *id, struct entry *sandbox)
{
	char name[AUDIT_ID_SIZE], its_id[AUDIT_ID_SIZE];
	struct error err = { 0 };

	audit_name_of(id, name);
	if (entry_open(sandbox, ENTRY_SANDBOX, name, &err) < 0)
		return err.code == EBADMSG;
	audit_get_id(sandbox, its_id);
	return text_equal(id, its_id);
}
