#include "sandbox/layers.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/formats/layer_copy.h"
#include "base/text.h"

#define LAYER_PATTERN "[1-9]*-[1-9]*.layer"

static struct layer_name name_layer(uint32_t first, uint32_t last)
{
	struct layer_name name = { first, last };

	text_format(name.file, sizeof(name.file), "%" PRIu32 "-%" PRIu32 ".layer", first, last);
	return name;
}

static struct layer_name parse_name(const char *file)
{
	char *rest;
	uint32_t first = (uint32_t)strtoul(file, &rest, 10);

	return name_layer(first, (uint32_t)strtoul(rest + 1, NULL, 10));
}

/* Also one that a merge was writing. */
static int is_layer(const struct dirent *file)
{
	return fnmatch(LAYER_PATTERN "*", file->d_name, 0) == 0;
}

static int scan(const struct entry *entry, struct store_names *files, struct error *err)
{
	int count = scandirat(entry->fd, ".", &files->items, is_layer, versionsort);

	files->count = (size_t)MAX(count, 0);
	return count < 0 ? error_errno(err, "cannot read %s", entry->path) : 0;
}

/* A merge that was killed may have left the layers that it replaces, and they are passed over. */
int layers_list(const struct entry *entry, struct layers *layers, struct error *err)
{
	AUTO_NAMES struct store_names files = { 0 };

	layers->count = 0;
	if (scan(entry, &files, err) < 0)
		return -1;
	for (size_t i = 0; i < files.count; i++) {
		struct layer_name name = parse_name(store_name(&files, i));
		const struct layer_name *top =
			layers->count ? &layers->names[layers->count - 1] : NULL;

		if (!text_equal(name.file, store_name(&files, i)) ||
		    (top && name.last <= top->last))
			continue;
		if (top && name.first == top->first)
			layers->count--;
		if (layers->count == LAYERS_MAX)
			return error_set(err, "%s has too many layers", entry->path);
		layers->names[layers->count++] = name;
	}
	return 0;
}

static bool is_listed(const struct layers *layers, const char *file)
{
	for (unsigned int i = 0; i < layers->count; i++)
		if (text_equal(layers->names[i].file, file))
			return true;
	return false;
}

static int delete_file(struct entry *entry, const char *file, struct error *err)
{
	if (unlinkat(entry->fd, file, 0) < 0 && errno != ENOENT)
		return error_errno(err, "cannot delete %s in %s", file, entry->path);
	return 0;
}

static int delete_unlisted(struct entry *entry, const struct layers *layers, struct error *err)
{
	AUTO_NAMES struct store_names files = { 0 };

	if (scan(entry, &files, err) < 0)
		return -1;
	for (size_t i = 0; i < files.count; i++)
		if (!is_listed(layers, store_name(&files, i)) &&
		    delete_file(entry, store_name(&files, i), err) < 0)
			return -1;
	return 0;
}

int layers_wait_for_writer(const struct entry *entry, struct error *err)
{
	struct layers layers;

	if (layers_list(entry, &layers, err) < 0)
		return -1;
	for (unsigned int i = 0; i < layers.count; i++) {
		const char *file = layers.names[i].file;
		AUTO_CLOSE int fd = openat(entry->fd, file, O_RDONLY | O_CLOEXEC);

		if (fd < 0 || flock(fd, LOCK_SH) < 0)
			return error_errno(err, "cannot lock %s in %s", file, entry->path);
	}
	return 0;
}

/* The library wants paths. These are short, whatever the entry's own is. */
struct paths {
	const char *list[LAYERS_MAX];
	char texts[LAYERS_MAX][sizeof("/proc/self/fd/2147483647/") + LAYER_NAME_SIZE];
};

static void find_paths(const struct entry *entry, const struct layers *layers, struct paths *paths)
{
	for (unsigned int i = 0; i < layers->count; i++) {
		text_format(paths->texts[i], sizeof(paths->texts[i]), "/proc/self/fd/%d/%s",
			    entry->fd, layers->names[i].file);
		paths->list[i] = paths->texts[i];
	}
}

/* The top is at depth 1. Where there is no layer, the status is all zeroes. */
static int examine(const struct entry *entry, const struct layers *layers, unsigned int depth,
		   struct stat *status, struct error *err)
{
	*status = (struct stat){ 0 };
	if (depth > layers->count)
		return 0;

	const char *file = layers->names[layers->count - depth].file;

	if (fstatat(entry->fd, file, status, 0) < 0)
		return error_errno(err, "cannot examine %s in %s", file, entry->path);
	return 0;
}

/*
 * A snapshot may have added the top, but not yet moved the disk's writes to it. The layer below
 * then has all that the guest flushed.
 */
static int drop_premature_top(struct entry *entry, struct layers *layers, struct error *err)
{
	struct layer_chain chain;
	struct stat top, below;
	struct paths paths;

	if (examine(entry, layers, 1, &top, err) < 0 || examine(entry, layers, 2, &below, err) < 0)
		return -1;
	if (layers->count && !top.st_size)
		return layers_pop(entry, layers, err);
	if (!(below.st_mode & S_IWUSR))
		return 0;
	find_paths(entry, layers, &paths);

	const struct layer_chain_config config = { .base_fd = -1,
						   .paths = paths.list + layers->count - 2,
						   .count = 2 };

	/* An error with an errno says nothing of what the files hold. */
	if (layer_chain_open(&chain, &config, err) < 0)
		return err->code ? -1 : layers_pop(entry, layers, err);
	layer_chain_close(&chain);
	return 0;
}

int layers_recover(struct entry *entry, struct layers *layers, struct error *err)
{
	struct stat top;

	if (layers_wait_for_writer(entry, err) < 0 || layers_list(entry, layers, err) < 0 ||
	    delete_unlisted(entry, layers, err) < 0 || drop_premature_top(entry, layers, err) < 0 ||
	    examine(entry, layers, 1, &top, err) < 0)
		return -1;
	for (unsigned int i = 0; i + 1 < layers->count; i++)
		if (entry_seal(entry, layers->names[i].file, err) < 0)
			return -1;
	return top.st_mode & S_IWUSR ? 0 : layers_push(entry, layers, err);
}

/* A monitor that backs out of a layer empties it, or failing that deletes the jail's link to it. */
int layers_drop_unused_top(struct entry *entry, struct layers *layers, struct error *err)
{
	struct stat top;

	if (examine(entry, layers, 1, &top, err) < 0)
		return -1;
	return top.st_size && top.st_nlink > 1 ? 0 : layers_pop(entry, layers, err);
}

int layers_push(struct entry *entry, struct layers *layers, struct error *err)
{
	uint32_t generation = layers->count ? layers->names[layers->count - 1].last + 1 : 1;
	struct layer_name name = name_layer(generation, generation);

	if (layers->count == LAYERS_MAX)
		return error_set(err, "a disk can have at most %d layers", LAYERS_MAX);
	if (entry_create_file(entry, name.file, err) < 0)
		return -1;
	layers->names[layers->count++] = name;
	return 0;
}

int layers_pop(struct entry *entry, struct layers *layers, struct error *err)
{
	if (delete_file(entry, layers_top(layers), err) < 0)
		return -1;
	layers->count--;
	return 0;
}

int layers_share(const struct entry *from, const struct layers *layers, unsigned int count,
		 struct entry *to, struct error *err)
{
	for (unsigned int i = 0; i < count; i++)
		if (entry_share(from, layers->names[i].file, to, err) < 0)
			return -1;
	return entry_share(from, BLANK_DISK_FILE, to, err);
}

int layers_merge(struct entry *entry, struct layers *layers, unsigned int count, struct error *err)
{
	char output[PATH_MAX];
	struct paths paths;

	if (count < 2)
		return 0;

	struct layer_name merged = name_layer(1, layers->names[count - 1].last);

	find_paths(entry, layers, &paths);
	if (entry_file_path(entry, merged.file, output, err) < 0 ||
	    layer_merge(paths.list, count, output, err) < 0 ||
	    entry_seal(entry, merged.file, err) < 0 || layers_list(entry, layers, err) < 0)
		return error_prefix(err, "cannot merge the layers in %s", entry->path);
	return delete_unlisted(entry, layers, err);
}

int layers_delete(struct entry *entry, struct error *err)
{
	if (delete_unlisted(entry, &(struct layers){ 0 }, err) < 0)
		return -1;
	return delete_file(entry, BLANK_DISK_FILE, err);
}

uint64_t layers_bytes(const struct entry *entry, const struct layers *layers)
{
	uint64_t bytes = 0;

	for (unsigned int i = 0; i < layers->count; i++)
		bytes += entry_file_bytes(entry, layers->names[i].file);
	return bytes;
}
