#include "sandbox/image/image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/crc32.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/cache.h"
#include "sandbox/image/convert.h"
#include "sandbox/image/pipeline.h"
#include "sandbox/image/reference.h"
#include "sandbox/record.h"

#define FETCH_LOCKS "fetch.lock"

static int seal(struct entry *draft, const char *source, struct error *err)
{
	AUTO_CLOSE int fd = openat(draft->fd, IMAGE_FILE, O_RDONLY | O_CLOEXEC);
	struct stat status;
	uint64_t id[2];

	if (fd < 0 || fsync(fd) < 0 || fstat(fd, &status) < 0)
		return error_errno(err, "cannot write %s/%s", draft->path, IMAGE_FILE);
	random_fill(id, sizeof(id));
	if (entry_seal(draft, IMAGE_FILE, err) < 0 ||
	    record_set(draft->record, "id", json_sprintf("%016" PRIx64 "%016" PRIx64, id[0], id[1]),
		       err) < 0 ||
	    record_set(draft->record, "size", json_integer(status.st_size), err) < 0)
		return -1;
	return record_set(draft->record, "source", record_any_text(source), err);
}

/* What was derived from an image that has gone can never be used again. */
static void forget(struct entry *image)
{
	struct error ignored;

	if (image->fd > 0 && entry_read(image, &ignored) == 0 && record_text(image->record, "id"))
		cache_forget_image(record_text(image->record, "id"));
}

static int import(const struct source *source, const char *name, struct error *err)
{
	/* The order matters: the draft is deleted before a signal is let through. */
	AUTO_INTERRUPTS struct interrupts interrupts = interrupts_defer();
	AUTO_ENTRY struct entry draft = { 0 }, replaced = { 0 };
	struct error ignored;

	if (entry_draft(&draft, ENTRY_IMAGE, err) < 0 ||
	    convert_source(source, &draft, &interrupts, err) < 0 ||
	    seal(&draft, source->text, err) < 0)
		return -1;

	bool replaces = entry_find(&replaced, ENTRY_IMAGE, name, &ignored) == 0;

	if (entry_replace(&draft, name, err) < 0)
		return -1;
	if (replaces)
		forget(&replaced);
	return 0;
}

int image_import(const char *text, const char *name, struct error *err)
{
	if (store_check_name(ENTRY_IMAGE, name, err) < 0)
		return -1;

	AUTO_SOURCE struct source source;

	if (source_open(&source, text, err) < 0 || import(&source, name, err) < 0)
		return error_prefix(err, "cannot import %s", text);
	return 0;
}

int image_remove(const char *name, struct error *err)
{
	AUTO_ENTRY struct entry image = { 0 };

	if (entry_find(&image, ENTRY_IMAGE, name, err) < 0 || entry_remove(&image, err) < 0)
		return -1;
	forget(&image);
	return 0;
}

/* So that many sandboxes started at once fetch their image once. Each name has a byte of a file. */
static int lock_name(const char *name, struct error *err)
{
	struct flock range = { F_WRLCK, SEEK_SET, crc32_update(0, name, strlen(name)), 1 };
	char path[PATH_MAX];

	if (store_path(path, err) < 0)
		return -1;
	text_append(path, sizeof(path), "/" FETCH_LOCKS);

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || fcntl(fd, F_OFD_SETLKW, &range) < 0)
		return error_errno(err, "cannot lock %s", path);
	return take_fd(&fd);
}

static int fetch_once(struct entry *entry, const char *name, struct error *err)
{
	AUTO_CLOSE int lock_fd = lock_name(name, err);
	AUTO_SOURCE struct source source = { name, SOURCE_REGISTRY, -1, .reference = name };
	struct error ignored;

	if (lock_fd < 0)
		return -1;
	if (entry_open(entry, ENTRY_IMAGE, name, &ignored) == 0)
		return 0;
	entry_close(entry);
	if (import(&source, name, err) < 0)
		return error_prefix(err, "there is no image '%s' here, and fetching it failed",
				    name);
	return entry_open(entry, ENTRY_IMAGE, name, err);
}

int image_open(struct entry *entry, const char *name, struct error *err)
{
	const char *reference = text_after(name, REFERENCE_SCHEME);
	struct error absent = { 0 };

	name = reference ?: name;
	*entry = (struct entry){ 0 };
	if (entry_open(entry, ENTRY_IMAGE, name, &absent) == 0)
		return 0;
	entry_close(entry);

	bool is_a_file = !reference && source_names_a_file(name);

	if (absent.code == ENOENT && !is_a_file && (reference || reference_is_evident(name)))
		return fetch_once(entry, name, err);
	if (is_a_file)
		error_set(err, "no such image '%s': first run 'hutch image import %s IMAGE'", name,
			  name);
	else if (absent.code == ENOENT)
		error_set(err,
			  "no such image '%s': 'hutch image ls' lists them, 'hutch image import' "
			  "makes one, and '%s:latest' would be fetched from a registry",
			  name, name);
	else
		*err = absent;
	err->code = absent.code;
	return -1;
}
