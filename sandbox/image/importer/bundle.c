#include "sandbox/image/importer/bundle.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/formats/json_text.h"
#include "base/text.h"
#include "sandbox/image/bounds.h"
#include "sandbox/image/importer/tar_reader.h"

#define MAX_LINKS 8

static int own(struct bundle *bundle, int fd, struct error *err)
{
	buf_append(&bundle->opened, &fd, sizeof(fd));
	if (!bundle->opened.failed)
		return 0;
	close(fd);
	return error_set(err, "out of memory");
}

static int start_scratch(struct bundle *bundle, struct blob *scratch, struct error *err)
{
	char name[] = "scratch-XXXXXX";

	*scratch = (struct blob){ .fd = mkostemp(name, O_CLOEXEC) };
	if (scratch->fd < 0)
		return error_errno(err, "cannot create a scratch file");
	if (own(bundle, scratch->fd, err) < 0)
		return -1;
	return unlink(name) < 0 ? error_errno(err, "cannot delete a scratch file") : 0;
}

static int add_to_scratch(struct blob *scratch, const void *data, size_t length, struct error *err)
{
	scratch->size += length;
	if (scratch->size > IMAGE_MAX_BYTES)
		return error_set(err, "it is larger than the limit of %d GiB", IMAGE_MAX_GIB);
	if (fd_write_all(scratch->fd, data, length) < 0)
		return error_errno(err, "cannot write a scratch file");
	return 0;
}

static int copy_to_scratch(struct bundle *bundle, int fd, struct error *err)
{
	uint8_t chunk[64 * KIB];
	ssize_t length;

	if (start_scratch(bundle, &bundle->whole, err) < 0)
		return -1;
	while ((length = fd_read_all(fd, chunk, sizeof(chunk))) > 0)
		if (add_to_scratch(&bundle->whole, chunk, length, err) < 0)
			return -1;
	return length < 0 ? error_errno(err, "cannot read it") : 0;
}

static int inflate_to_scratch(struct bundle *bundle, struct error *err)
{
	struct blob compressed = bundle->whole;
	struct meter meter = { 0 };
	AUTO_STREAM struct stream *stream = stream_open(&compressed, NULL, &meter, err);
	const void *data;
	ssize_t length;

	if (!stream)
		return -1;
	bundle->whole = bundle->spare;
	while ((length = stream_read(stream, &data, err)) > 0)
		if (add_to_scratch(&bundle->whole, data, length, err) < 0)
			return -1;
	return length;
}

int bundle_open(struct bundle *bundle, int fd, struct error *err)
{
	struct stat status;

	*bundle = (struct bundle){ .whole.fd = fd };
	if (fstat(fd, &status) < 0)
		return error_errno(err, "cannot examine it");
	bundle->is_directory = S_ISDIR(status.st_mode);
	bundle->whole.size = status.st_size;
	if (bundle->is_directory)
		return 0;
	if (start_scratch(bundle, &bundle->spare, err) < 0)
		return -1;
	if (!S_ISREG(status.st_mode))
		return copy_to_scratch(bundle, fd, err);
	if (bundle->whole.size > IMAGE_MAX_BYTES)
		return error_set(err, "it is larger than the limit of %d GiB", IMAGE_MAX_GIB);
	return 0;
}

/* Goes from the path `at` along another, by the letter. False if the result is too long. */
static bool join(char at[NAME_MAX], const char *path)
{
	for (size_t length; *path; path += length + !!path[length]) {
		length = strcspn(path, "/");
		if (length == 2 && text_after(path, ".."))
			*(strrchr(at, '/') ?: at) = '\0';
		else if (length > (*path == '.') &&
			 !text_append(at, NAME_MAX, "/%.*s", (int)length, path))
			return false;
	}
	return true;
}

/* NULL for what no manifest could refer to. */
static json_t *describe_member(const struct tar_reader *reader, struct archive_entry *entry,
			       const char *path)
{
	const char *hard = archive_entry_hardlink(entry), *symbolic = archive_entry_symlink(entry);
	char target[NAME_MAX] = "";

	if (hard)
		return join(target, hard) ? json_string(target) : NULL;
	if (symbolic)
		return join(target, path) && join(target, "..") && join(target, symbolic) ?
			       json_string(target) :
			       NULL;
	if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_sparse_count(entry))
		return NULL;
	return json_pack("[II]", (json_int_t)tar_reader_position(reader),
			 (json_int_t)archive_entry_size(entry));
}

static bool is_part_of_a_root(const char *path)
{
	static const char *const directories[] = { "/bin/", "/etc/", "/lib/", "/usr/", "/var/" };

	ARRAY_FOR_EACH(directory, directories)
		if (text_after(path, *directory))
			return true;
	return false;
}

int bundle_index(struct bundle *bundle, bool may_be_root, struct error *err)
{
	AUTO_TAR_READER struct tar_reader reader = { 0 };
	json_auto_t *members = json_object();
	struct meter meter = { 0 };
	struct archive_entry *entry;
	int more;

	if (bundle->is_directory)
		return 0;
	if (tar_reader_open(&reader, &bundle->whole, NULL, &meter, err) < 0)
		return -1;
	for (size_t count = 1; (more = tar_reader_next(&reader, &entry, err)) > 0; count++) {
		char path[NAME_MAX] = "";
		bool fits = join(path, archive_entry_pathname(entry));

		if (may_be_root && (is_part_of_a_root(path) || count > IMAGE_MAX_MEMBERS))
			return 0;
		if (count > IMAGE_MAX_MEMBERS)
			return error_set(err, "it has more members than the limit of %d",
					 IMAGE_MAX_MEMBERS);
		if (fits)
			json_object_set_new(members, path, describe_member(&reader, entry, path));
	}
	if (more < 0)
		return -1;
	bundle->members = take_pointer(&members);
	bundle->is_compressed = stream_is_compressed(reader.stream);
	return 0;
}

static json_t *find_member(const struct bundle *bundle, const char *path)
{
	char key[NAME_MAX] = "";
	json_t *member = join(key, path) ? json_object_get(bundle->members, key) : NULL;

	for (int i = 0; i < MAX_LINKS && json_is_string(member); i++)
		member = json_object_get(bundle->members, json_string_value(member));
	return json_is_array(member) ? member : NULL;
}

bool bundle_has(const struct bundle *bundle, const char *path)
{
	if (bundle->is_directory)
		return faccessat(bundle->whole.fd, path, F_OK, 0) == 0;
	return find_member(bundle, path);
}

static int find_in_directory(struct bundle *bundle, const char *path, struct blob *blob,
			     struct error *err)
{
	struct stat status;

	/* Merely to open a device or a FIFO has effects. */
	if (fstatat(bundle->whole.fd, path, &status, 0) < 0)
		return error_errno(err, "cannot find %s", path);
	if (!S_ISREG(status.st_mode))
		return error_set(err, "%s is not a regular file", path);
	blob->fd = openat(bundle->whole.fd, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	blob->offset = 0;
	blob->size = status.st_size;
	return blob->fd < 0 ? error_errno(err, "cannot open %s", path) : own(bundle, blob->fd, err);
}

int bundle_find(struct bundle *bundle, const char *path, struct blob *blob, struct error *err)
{
	if (bundle->is_directory)
		return find_in_directory(bundle, path, blob, err);

	const json_t *member = find_member(bundle, path);

	if (!member)
		return error_set(err, "it holds no file %.200s", path);
	if (bundle->is_compressed && inflate_to_scratch(bundle, err) < 0)
		return -1;
	bundle->is_compressed = false;
	blob->fd = bundle->whole.fd;
	blob->offset = json_integer_value(json_array_get(member, 0));
	blob->size = json_integer_value(json_array_get(member, 1));
	return 0;
}

static int read_document(struct blob *blob, struct buf *text, struct error *err)
{
	struct meter meter = { 0 };
	AUTO_STREAM struct stream *stream = stream_open(blob, NULL, &meter, err);
	const void *data;
	ssize_t length;

	if (!stream)
		return -1;
	while ((length = stream_read(stream, &data, err)) > 0) {
		if (text->length + length > IMAGE_MAX_DOCUMENT_MIB * MIB)
			return error_set(err, "it is larger than the limit of %d MiB",
					 IMAGE_MAX_DOCUMENT_MIB);
		buf_append(text, data, length);
	}
	return text->failed ? error_set(err, "out of memory") : length;
}

json_t *bundle_read_json(struct bundle *bundle, const char *path, struct digest digest,
			 struct error *err)
{
	struct blob blob = { .digest = digest };
	AUTO_BUF struct buf text = { 0 };
	json_error_t syntax;

	if (bundle_find(bundle, path, &blob, err) < 0)
		return NULL;
	if (read_document(&blob, &text, err) < 0) {
		error_prefix(err, "%.200s", path);
		return NULL;
	}

	json_t *document = json_text_parse((char *)text.data ?: "", text.length, 0, &syntax);

	if (!document && errno == ENOMEM)
		error_errno(err, "cannot parse %.200s", path);
	else if (!document)
		error_set(err, "%.200s is not valid JSON: %s", path, syntax.text);
	return document;
}

void bundle_close(struct bundle *bundle)
{
	for (size_t i = 0; i < bundle->opened.length / sizeof(int); i++)
		close(((int *)bundle->opened.data)[i]);
	buf_free(&bundle->opened);
	json_decref(take_pointer(&bundle->members));
}
