#include "sandbox/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/crc32.h"
#include "base/formats/json_text.h"
#include "base/text.h"
#include "sandbox/record.h"

#define ENTRIES_MAX 24

static json_int_t nanoseconds(struct timespec time)
{
	uint64_t total = (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;

	return (json_int_t)total;
}

/* Unlike the time of modification, that of the last change cannot be put back. */
json_t *cache_identify(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return NULL;
	return json_pack("[I, I, I]", (json_int_t)status.st_ino, (json_int_t)status.st_size,
			 nanoseconds(status.st_ctim));
}

/* The record has the inputs themselves, so two that collide only evict each other. */
static bool name_after(const json_t *inputs, char name[NAME_MAX])
{
	AUTO_FREE char *text = json_text_format(inputs, JSON_COMPACT | JSON_SORT_KEYS);

	return text && text_format(name, NAME_MAX, "%s-%08" PRIx32, record_text(inputs, "what"),
				   crc32_update(0, text, strlen(text)));
}

static int is_content(const struct dirent *file)
{
	return file->d_name[0] != '.' && !text_after(file->d_name, RECORD_FILE);
}

/* Each file's size and time of modification, which making a link to it does not change. */
static json_t *survey(const struct entry *entry)
{
	AUTO_NAMES struct store_names files = { 0 };
	int count = scandirat(entry->fd, ".", &files.items, is_content, NULL);
	json_auto_t *found = count < 0 ? NULL : json_object();
	struct stat status;

	files.count = (size_t)MAX(count, 0);
	for (size_t i = 0; i < files.count; i++)
		if (fstatat(entry->fd, store_name(&files, i), &status, 0) < 0 ||
		    json_object_set_new(found, store_name(&files, i),
					json_pack("[I, I]", (json_int_t)status.st_size,
						  nanoseconds(status.st_mtim))) < 0)
			return NULL;
	return json_incref(found);
}

bool cache_find(struct entry *entry, const json_t *inputs)
{
	char name[NAME_MAX];
	struct error ignored;

	if (name_after(inputs, name) && entry_open(entry, ENTRY_CACHED, name, &ignored) == 0) {
		json_auto_t *files = survey(entry);

		if (json_equal(inputs, json_object_get(entry->record, "inputs")) &&
		    json_equal(files, json_object_get(entry->record, "files"))) {
			/* The directory's time is that of the last use. */
			futimens(entry->fd, NULL);
			return true;
		}
	}
	entry_close(entry);
	return false;
}

static void remove_named(const char *name)
{
	AUTO_ENTRY struct entry entry = { 0 };
	struct error ignored;

	if (entry_find(&entry, ENTRY_CACHED, name, &ignored) == 0)
		(void)!entry_remove(&entry, &ignored);
}

static json_int_t last_use(const char *name)
{
	AUTO_ENTRY struct entry entry = { 0 };
	struct error ignored;
	struct stat status;

	if (entry_find(&entry, ENTRY_CACHED, name, &ignored) < 0 || fstat(entry.fd, &status) < 0)
		return LLONG_MAX;
	return nanoseconds(status.st_mtim);
}

/* Each that is published makes room for itself. */
static void evict_one_if_full(void)
{
	AUTO_NAMES struct store_names names = { 0 };
	json_int_t oldest_use = LLONG_MAX;
	struct error ignored;
	size_t oldest = 0;

	if (store_list(ENTRY_CACHED, &names, &ignored) < 0 || names.count <= ENTRIES_MAX)
		return;
	for (size_t i = 0; i < names.count; i++) {
		json_int_t use = last_use(store_name(&names, i));

		if (use < oldest_use) {
			oldest_use = use;
			oldest = i;
		}
	}
	remove_named(store_name(&names, oldest));
}

int cache_publish(struct entry *draft, json_t *inputs, struct error *err)
{
	char name[NAME_MAX];
	json_auto_t *files = survey(draft);

	if (!files || !name_after(inputs, name))
		return error_errno(err, "cannot describe what is to be cached");
	if (record_set(draft->record, "inputs", json_incref(inputs), err) < 0 ||
	    record_set(draft->record, "files", json_incref(files), err) < 0 ||
	    entry_replace(draft, name, err) < 0)
		return -1;
	evict_one_if_full();
	return 0;
}

int cache_obtain(struct entry *entry, json_t *inputs, cache_maker *make, struct error *err)
{
	if (!inputs)
		return error_errno(err, "cannot describe what is to be cached");
	if (cache_find(entry, inputs))
		return 0;
	if (entry_draft(entry, ENTRY_CACHED, err) < 0 || make(entry, inputs, err) < 0)
		return -1;
	return cache_publish(entry, inputs, err);
}

static bool is_of_image(const char *name, const char *id)
{
	AUTO_ENTRY struct entry entry = { 0 };
	struct error ignored;

	if (entry_open(&entry, ENTRY_CACHED, name, &ignored) < 0)
		return false;
	return text_equal(id,
			  record_text(json_object_get(entry.record, "inputs"), "image_id") ?: "");
}

void cache_forget_image(const char *id)
{
	AUTO_NAMES struct store_names names = { 0 };
	struct error ignored;

	if (!id || store_list(ENTRY_CACHED, &names, &ignored) < 0)
		return;
	for (size_t i = 0; i < names.count; i++)
		if (is_of_image(store_name(&names, i), id))
			remove_named(store_name(&names, i));
}
