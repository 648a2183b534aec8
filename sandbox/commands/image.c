/* hutch image import, ls and rm */
#include "sandbox/image/image.h"
#include "sandbox/commands/commands.h"
#include "sandbox/listing.h"

static int import(const struct settings *settings, struct error *err)
{
	return image_import(settings->operands[0], settings->operands[1], err);
}

static int describe(struct entry *image, json_t *description, struct error *err)
{
	static const char *const keys[] = { "id", "created", "size", "source", "config" };

	ARRAY_FOR_EACH(key, keys)
		if (json_object_set(description, *key, json_object_get(image->record, *key)) < 0)
			return error_set(err, "its record lacks '%s': import it again", *key);
	return 0;
}

static const struct column columns[] = {
	{ "SIZE", "size", 6, COLUMN_BYTES },
	{ "CREATED", "created", 20 },
	{ "SOURCE", "source" },
	{ 0 },
};

static int list(const struct settings *settings, struct error *err)
{
	return listing_print(&(struct listing){ ENTRY_IMAGE, columns, describe }, settings, err);
}

static int remove_one(const char *name, const struct settings *settings, struct error *err)
{
	if (image_remove(name, err) < 0)
		return settings->force && err->code == ENOENT ? 0 : -1;
	return 0;
}

const struct command command_image_import = {
	.name = "image import",
	.operands = "SOURCE IMAGE",
	.summary = "Make an image from a registry, an archive or a directory",
	.details = "It replaces any image of that name. SOURCE is one of:\n"
		   "  docker://REFERENCE         an image in a registry\n"
		   "  REFERENCE                  the same, if it has a tag, a digest or a host\n"
		   "  docker-archive:FILE[:TAG]  what 'docker save' writes\n"
		   "  oci:DIRECTORY[:TAG]        an OCI layout\n"
		   "  oci-archive:FILE[:TAG]     an OCI layout in a tarball\n"
		   "  rootfs:PATH                a root file system, as a tarball or a directory\n"
		   "  PATH                       whichever of the last four it holds\n"
		   "A file may be compressed with gzip or zstd, and '-' is standard input.",
	.examples = "hutch image import python:3.12 py\n"
		    "hutch image import docker-archive:python.tar py\n"
		    "hutch image import ./rootfs.tar.zst base\n"
		    "docker save app | hutch image import - app\n",
	.operands_min = 2,
	.operands_max = 2,
	.run = import,
};

const struct command command_image_ls = {
	.name = "image ls",
	.summary = "List the images",
	.examples = "hutch image ls\n"
		    "hutch image ls --json\n",
	.options = { listing_options },
	.run = list,
};

const struct command command_image_rm = {
	.name = "image rm",
	.operands = "IMAGE...",
	.summary = "Remove images",
	.details = "Sandboxes and snapshots that were made from them keep working.",
	.examples = "hutch image rm py python:3.12\n",
	.operands_min = 1,
	.operands_max = ANY_NUMBER,
	.options = { command_force_options },
	.each = remove_one,
};
