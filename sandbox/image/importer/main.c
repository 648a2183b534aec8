/*
 * hutch-import: all the code that parses an image, which is hostile. It is a program of its own so
 * that a crash is only a failed import, so that it can be confined, and so that hutch need not load
 * its libraries.
 */
#include <stdio.h>

#include "base/formats/json_text.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "sandbox/guest_text.h"
#include "sandbox/image/importer/manifest.h"
#include "sandbox/image/importer/protocol.h"

/* In the order in which an archive is tried. A new `docker save` is an OCI layout too. */
static const struct format {
	const char *kind;
	const char *marker; /* a file that it has */
	manifest_reader *read;
} formats[] = {
	{ IMPORTER_DOCKER, "manifest.json", manifest_read_docker },
	{ IMPORTER_OCI, "oci-layout", manifest_read_oci },
	{ IMPORTER_ROOT, NULL, manifest_read_root },
};

static int read_manifest(struct manifest *manifest, struct bundle *bundle, const char *kind,
			 const char *tag, struct error *err)
{
	bool is_any = text_equal(kind, IMPORTER_ANY);

	if (!text_equal(kind, IMPORTER_ROOT) && bundle_index(bundle, is_any, err) < 0)
		return -1;
	ARRAY_FOR_EACH(format, formats)
		if (is_any ? !format->marker || bundle_has(bundle, format->marker) :
			     text_equal(kind, format->kind))
			return format->read(manifest, bundle, tag, err);
	return error_set(err, "there is no kind of source '%s'", kind);
}

static void print_progress(unsigned int percent)
{
	fprintf(stderr, IMPORTER_PROGRESS "%u\n", percent);
}

/* A layout's manifests name its files, so those have to be read before the last file is opened. */
static int open_confined(struct manifest *manifest, struct bundle *bundle, const char *kind,
			 const char *tag, struct error *err)
{
	close_range(STDERR_FILENO + 1, ~0U, 0);
	confine_environment("HUTCH_");
	json_object_seed(0);
	if (bundle_open(bundle, STDIN_FILENO, err) < 0 ||
	    confine_thread(bundle->is_directory ? CONFINE_IMPORTER_LAYOUT : CONFINE_IMPORTER, err) <
		    0 ||
	    read_manifest(manifest, bundle, kind, tag, err) < 0)
		return -1;
	return bundle->is_directory ? confine_thread(CONFINE_IMPORTER, err) : 0;
}

static int import(const char *kind, const char *tag, struct error *err)
{
	AUTO_BUNDLE struct bundle bundle = { 0 };
	AUTO_MANIFEST struct manifest manifest = { 0 };

	if (open_confined(&manifest, &bundle, kind, tag, err) < 0 ||
	    merge_layers(manifest.layers, manifest.layer_count, STDOUT_FILENO, print_progress,
			 err) < 0)
		return -1;

	AUTO_FREE char *config = json_text_format(manifest.config, JSON_COMPACT);

	if (!config)
		return error_set(err, "out of memory");
	fprintf(stderr, IMPORTER_CONFIG "%s\n", config);
	return 0;
}

/* A member or a name that was left out of a list could select another image. */
static void *allocate_or_exit(size_t size)
{
	void *memory = malloc(size);

	if (memory)
		return memory;
	fputs("out of memory\n", stderr);
	exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
	struct error err = { 0 };
	char line[sizeof(err.message)];

	json_set_alloc_funcs(allocate_or_exit, free);
	if (argc != 2 && argc != 3)
		error_set(&err, "this is a part of 'hutch image import': run that");
	else if (import(argv[1], argv[2], &err) == 0)
		return EXIT_SUCCESS;
	fprintf(stderr, "%s\n", guest_text(line, sizeof(line), err.message, strlen(err.message)));
	return EXIT_FAILURE;
}
