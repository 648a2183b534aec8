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

static int scan(const struct entry *entry, struct store_names *files)
{
	int count = scandirat(entry->fd, ".", &files->items, is_layer, versionsort);

	files->count = (size_t)MAX(count, 0);
	return count;
}

/* A merge that was killed may have left the layers that it replaces, and they are passed over. */
int layers_list(const struct entry *entry, struct layers *layers, struct error *err)
{
	AUTO_NAMES struct store_names files = { 0 };

	layers->count = 0;
	if (scan(entry, &files) < 0)
		return error_errno(err, "cannot read %s", entry->path);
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

static void delete_unlisted(struct entry *entry, const struct layers *layers)
{
	AUTO_NAMES struct store_names files = { 0 };

	scan(entry, &files);
	for (size_t i = 0; i < files.count; i++)
		if (!is_listed(layers, store_name(&files, i)))
			unlinkat(entry->fd, store_name(&files, i), 0);
}

void layers_wait_for_writer(const struct entry *entry)
{
	struct layers layers;
	struct error ignored;

	if (layers_list(entry, &layers, &ignored) < 0)
		return;
	for (unsigned int i = 0; i < layers.count; i++) {
		AUTO_CLOSE int fd = openat(entry->fd, layers.names[i].file, O_RDONLY | O_CLOEXEC);

		flock(fd, LOCK_SH);
	}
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

static struct stat status_of(const struct entry *entry, const struct layers *layers,
			     unsigned int index)
{
	struct stat status = { .st_size = -1 };

	fstatat(entry->fd, layers->names[index].file, &status, 0);
	return status;
}

bool layers_top_is_empty(const struct entry *entry, const struct layers *layers)
{
	return layers->count && status_of(entry, layers, layers->count - 1).st_size == 0;
}

static bool is_writable(const struct entry *entry, const struct layers *layers, unsigned int index)
{
	return status_of(entry, layers, index).st_mode & S_IWUSR;
}

/*
 * Whether a snapshot had added the top, but not yet moved the disk's writes to it. The layer below
 * then has all that the guest flushed.
 */
static bool top_is_premature(const struct entry *entry, const struct layers *layers)
{
	struct layer_chain chain;
	struct paths paths;
	struct error err;

	if (layers_top_is_empty(entry, layers))
		return true;
	if (layers->count < 2 || !is_writable(entry, layers, layers->count - 2))
		return false;
	find_paths(entry, layers, &paths);

	const struct layer_chain_config config = { .base_fd = -1,
						   .paths = paths.list + layers->count - 2,
						   .count = 2 };

	if (layer_chain_open(&chain, &config, &err) < 0)
		return !err.code;
	layer_chain_close(&chain);
	return false;
}

int layers_recover(struct entry *entry, struct layers *layers, struct error *err)
{
	layers_wait_for_writer(entry);
	if (layers_list(entry, layers, err) < 0)
		return -1;
	delete_unlisted(entry, layers);
	if (top_is_premature(entry, layers))
		layers_pop(entry, layers);
	for (unsigned int i = 0; i + 1 < layers->count; i++)
		if (entry_seal(entry, layers->names[i].file, err) < 0)
			return -1;
	if (layers->count && is_writable(entry, layers, layers->count - 1))
		return 0;
	return layers_push(entry, layers, err);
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

void layers_pop(struct entry *entry, struct layers *layers)
{
	unlinkat(entry->fd, layers_top(layers), 0);
	layers->count--;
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
	delete_unlisted(entry, layers);
	return 0;
}

void layers_delete(struct entry *entry)
{
	delete_unlisted(entry, &(struct layers){ 0 });
	unlinkat(entry->fd, BLANK_DISK_FILE, 0);
}

uint64_t layers_bytes(const struct entry *entry, const struct layers *layers)
{
	uint64_t bytes = 0;

	for (unsigned int i = 0; i < layers->count; i++)
		bytes += entry_file_bytes(entry, layers->names[i].file);
	return bytes;
}
