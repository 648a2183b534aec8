/*
 * The image importer. The steps build numbered blobs, of which the last is the image, so that a
 * mutation leaves every tar checksum and every digest right: in names and documents, `@` and a
 * byte stand for the digest of that blob. What comes out must be a tar that stays in its root.
 */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <stdio.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "base/checked.h"
#include "base/fd.h"
#include "base/text.h"
#include "sandbox/image/importer/manifest.h"
#include "tests/fuzz/fuzz.h"

#define TAR_BLOCK 512
#define BLOB_MAX (256 * KIB)

struct tar_header {
	char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type;
	char link[100], magic[8], owner_names[64], major[8], minor[8], rest[167];
};

static struct buf blobs[16], *next_blob;
static char digests[ARRAY_SIZE(blobs)][DIGEST_LENGTH + 1];

static void finish_blob(void)
{
	uint8_t bytes[SHA256_DIGEST_SIZE];
	struct sha256_ctx hash;

	buf_printf(next_blob, "%s", "");
	sha256_init(&hash);
	sha256_update(&hash, next_blob->length, next_blob->data);
	sha256_digest(&hash, sizeof(bytes), bytes);
	base16_encode_update(digests[next_blob++ - blobs], sizeof(bytes), bytes);
}

static struct input take_blob(struct input *step)
{
	const struct buf *blob = take_choice(step, blobs);

	return blob < next_blob ? (struct input){ blob->data, blob->length } : take_bytes(step, 0);
}

/* Up to a NUL. */
static void take_text(struct input *step, struct buf *out)
{
	for (uint8_t c; (c = take_u8(step));)
		if (c == '@')
			buf_printf(out, "%s", *take_choice(step, digests));
		else
			buf_append(out, &c, 1);
	buf_printf(out, "%s", "");
}

static void take_field(struct input *step, char *field, size_t size)
{
	AUTO_BUF struct buf text = { 0 };

	take_text(step, &text);
	memcpy(field, text.data, MIN(text.length, size));
}

static void append_entry(struct tar_header *header, struct input data)
{
	static const uint8_t zeroes[TAR_BLOCK];
	unsigned int sum = 0;

	memset(header->checksum, ' ', sizeof(header->checksum));
	for (size_t i = 0; i < sizeof(*header); i++)
		sum += ((uint8_t *)header)[i];
	text_format(header->checksum, sizeof(header->checksum), "%06o", sum);
	buf_append(next_blob, header, sizeof(*header));
	buf_append(next_blob, data.data, data.left);
	buf_append(next_blob, zeroes, align_up(data.left, TAR_BLOCK) - data.left);
}

static struct tar_header new_header(char type, size_t size)
{
	struct tar_header header = { .mode = "644", .type = type, .magic = "ustar\00000" };

	text_format(header.size, sizeof(header.size), "%zo", size);
	return header;
}

/* A type, some damage to the header, a name, a link's target and the contents. */
static void add_entry(struct input step)
{
	struct tar_header header = new_header((char)take_u8(&step), 0);
	size_t changes = take_u8(&step) % 16;
	struct input damage = take_bytes(&step, 3 * changes);

	take_field(&step, header.name, sizeof(header.name));
	take_field(&step, header.link, sizeof(header.link));
	text_format(header.size, sizeof(header.size), "%zo", step.left);
	input_damage(damage, &header, sizeof(header));
	append_entry(&header, step);
}

/* An entry that holds a blob. It goes into the image's form as a directory, too. */
static void add_member(struct input step)
{
	struct input blob = take_blob(&step);
	struct tar_header header = new_header('0', blob.left);
	char path[PATH_MAX];

	take_field(&step, header.name, sizeof(header.name) - 1);
	append_entry(&header, blob);
	text_format(path, sizeof(path), "folder/%s", header.name);

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	(void)!fd_write_all(fd, blob.data, blob.left);
}

static void finish_tar(struct input step)
{
	static const uint8_t end[2 * TAR_BLOCK];

	buf_append(next_blob, end, sizeof(end));
	finish_blob();
}

static void add_document(struct input step)
{
	take_text(&step, next_blob);
	finish_blob();
}

static size_t gzip(struct input in, uint8_t *out, size_t room)
{
	z_stream stream = { .next_in = (uint8_t *)in.data, in.left, .next_out = out, room };

	ck_assert(deflateInit2(&stream, 1, Z_DEFLATED, 16 + 9, 1, Z_DEFAULT_STRATEGY) == Z_OK);
	deflate(&stream, Z_FINISH);
	deflateEnd(&stream);
	return stream.total_out;
}

/* A copy of a blob that may be compressed, cut short and damaged. */
static void add_copy(struct input step)
{
	struct input blob = take_blob(&step);
	size_t room = 2 * blob.left + KIB, length = blob.left, lost = take_u16(&step);
	uint8_t *out = buf_reserve(next_blob, room), method = take_u8(&step) % 3;

	if (method == 1)
		length = gzip(blob, out, room);
	else if (method == 2)
		length = ZSTD_compress(out, room, blob.data, blob.left, 1);
	else
		memcpy(out, blob.data, length);
	length -= MIN(lost, length);
	input_damage(step, out, length);
	next_blob->length += length;
	finish_blob();
}

static void (*const actions[])(struct input step) = {
	add_entry, add_member, finish_tar, add_document, add_copy,
};

static int open_source(uint8_t form)
{
	struct input image = { next_blob[-1].data, next_blob[-1].length };
	int ends[2];

	if (form == 0)
		return open("folder", O_RDONLY | O_CLOEXEC);
	if (form == 1) {
		ck_assert(pipe2(ends, O_NONBLOCK) == 0 &&
			  write(ends[1], image.data, image.left) >= 0);
		close(ends[1]);
		return ends[0];
	}
	input_to_file(image, "image");
	return open("image", O_RDONLY | O_CLOEXEC);
}

static bool stays_inside(const char *path)
{
	char fenced[PATH_MAX + 3];

	return !path || (text_format(fenced, sizeof(fenced), "/%s/", path) && *path != '/' &&
			 !strstr(fenced, "/../"));
}

static void check_output(void)
{
	struct archive *archive = archive_read_new();
	struct archive_entry *entry;
	int result;

	archive_read_support_format_tar(archive);
	ck_assert(archive_read_open_filename(archive, "output", 4 * KIB) == ARCHIVE_OK);
	while ((result = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF) {
		ck_assert_msg(result == ARCHIVE_OK || result == ARCHIVE_WARN, "%s",
			      archive_error_string(archive));
		ck_assert(stays_inside(archive_entry_pathname(entry)) &&
			  stays_inside(archive_entry_hardlink(entry)));
	}
	archive_read_free(archive);
}

static void check_progress(unsigned int percent)
{
	ck_assert(percent <= 100);
}

static void import(struct input settings)
{
	static manifest_reader *const readers[] = { manifest_read_root, manifest_read_docker,
						    manifest_read_oci };
	manifest_reader *reader = *take_choice(&settings, readers);
	bool is_root = reader == manifest_read_root;
	AUTO_CLOSE int source_fd = open_source(take_u8(&settings));
	AUTO_CLOSE int output_fd = creat("output", 0600);
	AUTO_FREE char *tag = settings.left ? input_text(settings) : NULL;
	AUTO_BUNDLE struct bundle bundle = { 0 };
	AUTO_MANIFEST struct manifest manifest = { 0 };

	if (succeeds(bundle_open(&bundle, source_fd, &err)) &&
	    succeeds(bundle_index(&bundle, is_root, &err)) &&
	    (!is_root || !bundle_has(&bundle, "oci-layout")) &&
	    succeeds(reader(&manifest, &bundle, tag, &err)) &&
	    succeeds(merge_layers(manifest.layers, manifest.layer_count, output_fd, check_progress,
				  &err)))
		check_output();
}

void fuzz_one(struct input in)
{
	struct input settings = next_step(&in), step;

	ck_assert(!mkdir("folder", 0700) && !mkdir("folder/blobs", 0700) &&
		  !mkdir("folder/blobs/sha256", 0700));
	memset(digests, 0, sizeof(digests));
	next_blob = blobs;
	while (next_blob < blobs + ARRAY_SIZE(blobs) && next_blob->length < BLOB_MAX &&
	       take_step(&in, &step)) {
		__auto_type action = *take_choice(&step, actions);

		action(step);
	}
	if (next_blob > blobs)
		import(settings);
	ARRAY_FOR_EACH(blob, blobs)
		buf_free(blob);
}
