#include "sandbox/audit/shelf.h"

#include <dirent.h>

#include "base/text.h"

static int is_log(const struct dirent *file)
{
	const char *suffix = strrchr(file->d_name, '.');

	return suffix && text_equal(suffix, AUDIT_SUFFIX) &&
	       suffix - file->d_name < AUDIT_ID_SIZE && strchr(file->d_name, AUDIT_ID_SEPARATOR);
}

static int compare_ids(const void *one, const void *other)
{
	const struct dirent *const *a = one, *const *b = other;

	return strcmp((*a)->d_name, (*b)->d_name);
}

int audit_list(struct store_names *ids, struct error *err)
{
	char path[PATH_MAX];

	if (audit_directory(path, err) < 0)
		return -1;

	int count = scandir(path, &ids->items, is_log, NULL);

	if (count <= 0)
		return count < 0 && errno != ENOENT ? error_errno(err, "cannot read %s", path) : 0;
	ids->count = (size_t)count;
	for (size_t i = 0; i < ids->count; i++)
		*strrchr(ids->items[i]->d_name, '.') = '\0';
	qsort(ids->items, ids->count, sizeof(struct dirent *), compare_ids);
	return 0;
}

/* Zero for the logs of that name or id, which are therefore neighbours in a list. */
static int compare_with_name(const char *id, const char *name)
{
	size_t length = strlen(name);

	if (strchr(name, AUDIT_ID_SEPARATOR))
		return strcmp(id, name);
	return strncmp(id, name, length) ?: (unsigned char)id[length] - AUDIT_ID_SEPARATOR;
}

int audit_select(const struct store_names *ids, const char *name, struct audit_range *range,
		 struct error *err)
{
	*range = (struct audit_range){ 0, ids->count };
	if (!name)
		return 0;
	while (range->first < range->end) {
		size_t middle = (range->first + range->end) / 2;

		if (compare_with_name(store_name(ids, middle), name) < 0)
			range->first = middle + 1;
		else
			range->end = middle;
	}
	while (range->end < ids->count && !compare_with_name(store_name(ids, range->end), name))
		range->end++;
	if (range->first == range->end)
		return error_set(err, "there is no audit log of '%s': 'hutch audits ls' lists them",
				 name);
	return 0;
}

int audit_find(const char *name, char id[AUDIT_ID_SIZE], struct error *err)
{
	AUTO_ENTRY struct entry sandbox = { 0 };
	AUTO_NAMES struct store_names ids = { 0 };
	struct audit_range range;
	struct error ignored;

	if (entry_open(&sandbox, ENTRY_SANDBOX, name, &ignored) == 0) {
		audit_get_id(&sandbox, id);
		return 0;
	}
	if (audit_list(&ids, err) < 0 || audit_select(&ids, name, &range, err) < 0)
		return -1;
	text_copy(id, AUDIT_ID_SIZE, store_name(&ids, range.end - 1));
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
