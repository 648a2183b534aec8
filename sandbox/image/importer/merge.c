#include "sandbox/image/importer/merge.h"

#include "sandbox/image/bounds.h"
#include "sandbox/image/importer/attributes.h"
#include "sandbox/image/importer/tar_reader.h"
#include "sandbox/image/importer/tar_writer.h"

/* The second pass waits for the compressor. */
#define FIRST_PASS_PERCENT 30

struct merge {
	struct tree tree;
	struct tar_writer writer;
	/* Each layer's regular files, in its order. */
	struct inode *files[IMAGE_MAX_LAYERS];
	uint64_t entry_count;
	uint64_t file_bytes;

	struct meter meter;
	uint64_t stored_bytes;
	unsigned int percent;
	merge_progress *progress;
};

typedef int merge_pass(struct merge *merge, struct layer *layer, struct inode **files,
		       struct error *err);

static void report_progress(const struct meter *meter)
{
	struct merge *merge = container_of(meter, struct merge, meter);
	uint64_t first = MIN(meter->stored_bytes, merge->stored_bytes);
	uint64_t second = meter->stored_bytes - first;
	uint64_t work = first * FIRST_PASS_PERCENT + second * (100 - FIRST_PASS_PERCENT);
	unsigned int percent = work / MAX(merge->stored_bytes, 1);

	if (percent > merge->percent && merge->progress)
		merge->progress(percent);
	merge->percent = percent;
}

/* A regular file is appended to the list that ends at `*tail`. */
static int add_entry(struct merge *merge, struct archive_entry *entry, uint32_t ordinal,
		     struct inode ***tail, struct error *err)
{
	const char *path = archive_entry_pathname(entry), *target = archive_entry_hardlink(entry);
	struct attributes attributes;

	if (target)
		return tree_link(&merge->tree, path, target, err);
	if (attributes_read(&attributes, entry, &merge->tree, err) < 0)
		return -1;
	if (attributes.size > IMAGE_MAX_BYTES - merge->file_bytes)
		return error_set(err, "the files take more than the limit of %d GiB",
				 IMAGE_MAX_GIB);
	merge->file_bytes += attributes.size;

	struct inode *inode = tree_add(&merge->tree, path, &attributes, err);

	if (inode && S_ISREG(attributes.mode)) {
		inode->ordinal = ordinal;
		**tail = inode;
		*tail = &inode->next_file;
	}
	return inode ? 0 : -1;
}

static int apply_layer(struct merge *merge, struct layer *layer, struct inode **files,
		       struct error *err)
{
	AUTO_TAR_READER struct tar_reader reader = { 0 };
	struct digest *diff_id = layer->diff_id.hex[0] ? &layer->diff_id : NULL;
	struct archive_entry *entry;
	int more;

	if (tar_reader_open(&reader, &layer->blob, diff_id, &merge->meter, err) < 0)
		return -1;
	merge->tree.layer++;
	for (uint32_t ordinal = 1; (more = tar_reader_next(&reader, &entry, err)) > 0; ordinal++) {
		const char *path = archive_entry_pathname(entry);

		if (++merge->entry_count > IMAGE_MAX_ENTRIES)
			return error_set(err, "there are more files than the limit of %d",
					 IMAGE_MAX_ENTRIES);

		int is_marker = diff_id ? tree_white_out(&merge->tree, path, err) : 0;

		if (is_marker < 0 ||
		    (!is_marker && add_entry(merge, entry, ordinal, &files, err) < 0))
			return error_prefix(err, "entry '%.200s'", path);
	}
	/* Some builders leave the marker out, but then a digest tells where the layer ends. */
	if (more == 0 && !diff_id && !reader.saw_end_marker)
		return error_set(err, "it is truncated");
	return more;
}

/* Writes one of an inode's names: the first as itself, and any other as a link to that. */
static int write_name(struct merge *merge, const struct name *name, struct error *err)
{
	const struct inode *inode = name->inode;
	char path[PATH_MAX], first[PATH_MAX];

	return tar_write_header(&merge->writer, tree_path(name, path), &inode->attributes,
				name == inode->names ? NULL : tree_path(inode->names, first), err);
}

static int check_width(const struct inode *directory, struct error *err)
{
	size_t count = 0;
	char path[PATH_MAX];

	for (const struct name *name = directory->children; name; name = name->sibling)
		count += name->inode != NULL;
	if (count > IMAGE_MAX_WIDTH)
		return error_set(err, "directory '/%.200s' has more entries than the limit of %d",
				 directory->names->directory ? tree_path(directory->names, path) :
							       "",
				 IMAGE_MAX_WIDTH);
	return 0;
}

/* Writes all but the regular files, and gives each inode that is left its list of names. */
static int write_skeleton(struct merge *merge, const struct inode *directory, struct error *err)
{
	if (check_width(directory, err) < 0)
		return -1;
	for (struct name *name = directory->children; name; name = name->sibling) {
		struct inode *inode = name->inode;

		if (!inode)
			continue;
		if (!inode->names) {
			inode->names = name;
		} else if (inode->names != name) {
			name->alias = inode->names->alias;
			inode->names->alias = name;
		}
		if (!S_ISREG(inode->attributes.mode) &&
		    (write_name(merge, name, err) < 0 || write_skeleton(merge, inode, err) < 0))
			return -1;
	}
	return 0;
}

static int copy_file(struct merge *merge, struct tar_reader *reader, const struct inode *file,
		     struct error *err)
{
	uint8_t chunk[64 * KIB];

	if (write_name(merge, file->names, err) < 0)
		return -1;
	for (uint64_t done = 0; done < file->attributes.size; done += sizeof(chunk)) {
		size_t length = MIN(file->attributes.size - done, sizeof(chunk));

		if (tar_reader_read(reader, chunk, length, err) < 0 ||
		    tar_write_contents(&merge->writer, chunk, length, err) < 0)
			return -1;
	}
	for (const struct name *name = file->names->alias; name; name = name->alias)
		if (write_name(merge, name, err) < 0)
			return -1;
	return 0;
}

/* The blob's digest is known by now, so a layer that has changed since the first pass fails. */
static int copy_layer(struct merge *merge, struct layer *layer, struct inode **files,
		      struct error *err)
{
	AUTO_TAR_READER struct tar_reader reader = { 0 };
	struct archive_entry *entry;
	uint32_t ordinal = 0;

	if (tar_reader_open(&reader, &layer->blob, NULL, &merge->meter, err) < 0)
		return -1;
	for (const struct inode *file = *files; file; file = file->next_file) {
		if (!file->names)
			continue;
		for (; ordinal < file->ordinal; ordinal++) {
			int found = tar_reader_next(&reader, &entry, err);

			if (found <= 0)
				return found ?:
					       error_set(err, "it changed while it was being read");
		}
		if (copy_file(merge, &reader, file, err) < 0)
			return -1;
	}
	return stream_finish(reader.stream, err);
}

static int run_pass(struct merge *merge, merge_pass *pass, struct layer *layers, size_t count,
		    struct error *err)
{
	merge->meter.inflated_bytes = 0;
	for (size_t i = 0; i < count; i++) {
		if (pass(merge, &layers[i], &merge->files[i], err) == 0)
			continue;
		return layers[i].diff_id.hex[0] ? error_prefix(err, "layer %zu", i + 1) : -1;
	}
	return 0;
}

static void merge_free(struct merge *merge)
{
	tree_free(&merge->tree);
	buf_free(&merge->writer.pending);
}

int merge_layers(struct layer *layers, size_t count, int output_fd, merge_progress *progress,
		 struct error *err)
{
	CLEANUP(merge_free)
	struct merge merge = {
		.writer.fd = output_fd,
		.meter.advanced = report_progress,
		.progress = progress,
	};

	tree_init(&merge.tree);
	if (count > IMAGE_MAX_LAYERS)
		return error_set(err, "it has more layers than the limit of %d", IMAGE_MAX_LAYERS);
	for (size_t i = 0; i < count; i++)
		merge.stored_bytes += layers[i].blob.size;
	if (run_pass(&merge, apply_layer, layers, count, err) < 0 ||
	    write_skeleton(&merge, &merge.tree.root, err) < 0)
		return -1;
	if (!merge.tree.root.children)
		return error_set(err, "it holds no files");
	if (run_pass(&merge, copy_layer, layers, count, err) < 0)
		return -1;
	return tar_write_end(&merge.writer, err);
}
