#include "sandbox/image/importer/manifest.h"

#include "base/text.h"
#include "sandbox/image/importer/config.h"

#define MAX_INDEX_DEPTH 4
#define LIST_SIZE 400
#define BLOB_DIRECTORY "blobs/sha256/"

struct blob_path {
	char text[sizeof(BLOB_DIRECTORY) + DIGEST_LENGTH];
};

/* Appends the names of one of the images in a bundle. */
typedef void name_lister(const json_t *image, json_t *names);

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* `python:3.12` and `3.12` both choose `docker.io/library/python:3.12`. */
static bool is_named(const json_t *names, const char *tag)
{
	for (size_t i = 0; i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i)) ?: "";
		size_t skip = strlen(name) - MIN(strlen(name), strlen(tag));

		if (text_equal(name + skip, tag) && (!skip || strchr("/:", name[skip - 1])))
			return true;
	}
	return false;
}

/*
 * The images that have the tag. Several are left only if they have the same names, as the builds of
 * one image for several platforms do.
 */
static json_t *choose_by_tag(const json_t *images, name_lister *list_names, const char *tag,
			     struct error *err)
{
	json_auto_t *chosen = json_array(), *chosen_names = NULL;
	char list[LIST_SIZE] = "";
	bool is_ambiguous = false;

	for (size_t i = 0; i < json_array_size(images); i++) {
		json_auto_t *names = json_array();

		list_names(json_array_get(images, i), names);
		text_append(list, sizeof(list), "%s%s", i ? ", " : "",
			    json_string_value(json_array_get(names, 0)) ?: "one with no tag");
		if (tag && !is_named(names, tag))
			continue;
		chosen_names = chosen_names ?: json_incref(names);
		is_ambiguous |= !json_equal(names, chosen_names);
		json_array_append(chosen, json_array_get(images, i));
	}
	if (!*list)
		error_set(err, "it lists no image");
	else if (!json_array_size(chosen))
		error_set(err, "it holds no image tagged '%s', but %s", tag, list);
	else if (is_ambiguous)
		error_set(err, "it holds several images, so add :TAG to choose one of %s", list);
	else
		return take_pointer(&chosen);
	return NULL;
}

static int read_config(struct manifest *manifest, const json_t *configuration, const json_t *layers,
		       struct error *err)
{
	const json_t *rootfs = json_object_get(configuration, "rootfs");
	const json_t *diff_ids = json_object_get(rootfs, "diff_ids");
	size_t count = json_array_size(layers);
	char platform[LIST_SIZE] = "";

	platform_describe(configuration, platform, sizeof(platform));
	if (!platform_is_ours(configuration))
		return platform_refuse(platform, err);
	if (!rootfs)
		return error_set(err, "it is not a container image: it has no root file system");
	if (count > IMAGE_MAX_LAYERS)
		return error_set(err, "it has more layers than the limit of %d", IMAGE_MAX_LAYERS);
	if (count != json_array_size(diff_ids))
		return error_set(err, "its manifest has %zu layers, and its configuration %zu",
				 count, json_array_size(diff_ids));
	for (size_t i = 0; i < count; i++)
		if (digest_parse(&manifest->layers[i].diff_id,
				 json_string_value(json_array_get(diff_ids, i)), err) < 0)
			return -1;
	manifest->layer_count = count;
	manifest->config = config_extract(configuration, err);
	return manifest->config ? 0 : -1;
}

static void list_docker_names(const json_t *image, json_t *names)
{
	json_array_extend(names, json_object_get(image, "RepoTags"));
}

int manifest_read_docker(struct manifest *manifest, struct bundle *bundle, const char *tag,
			 struct error *err)
{
	struct digest digest = { 0 };
	json_auto_t *images = bundle_read_json(bundle, "manifest.json", digest, err);
	json_auto_t *chosen = images ? choose_by_tag(images, list_docker_names, tag, err) : NULL;

	if (!chosen)
		return -1;
	if (json_array_size(chosen) > 1)
		return error_set(err, "no tag tells its images apart: save just one of them");

	const char *config_path = text_of(json_array_get(chosen, 0), "Config") ?: "";
	const json_t *layers = json_object_get(json_array_get(chosen, 0), "Layers");

	digest_from_name(&digest, config_path);

	json_auto_t *configuration = bundle_read_json(bundle, config_path, digest, err);

	if (!configuration || read_config(manifest, configuration, layers, err) < 0)
		return -1;
	for (size_t i = 0; i < manifest->layer_count; i++)
		if (bundle_find(bundle, json_string_value(json_array_get(layers, i)) ?: "",
				&manifest->layers[i].blob, err) < 0)
			return -1;
	return 0;
}

static void list_oci_names(const json_t *descriptor, json_t *names)
{
	const json_t *annotations = json_object_get(descriptor, "annotations");

	json_array_append(names, json_object_get(annotations, "io.containerd.image.name"));
	json_array_append(names, json_object_get(annotations, "org.opencontainers.image.ref.name"));
}

static int locate(const json_t *descriptor, struct digest *digest, struct blob_path *path,
		  struct error *err)
{
	if (digest_parse(digest, text_of(descriptor, "digest"), err) < 0)
		return -1;
	text_format(path->text, sizeof(path->text), BLOB_DIRECTORY "%s", digest->hex);
	return 0;
}

static json_t *read_described(struct bundle *bundle, const json_t *descriptor, struct error *err)
{
	struct blob_path path;
	struct digest digest;

	if (locate(descriptor, &digest, &path, err) < 0)
		return NULL;
	return bundle_read_json(bundle, path.text, digest, err);
}

/* Goes down through indexes to the manifest for this host. */
static json_t *choose_by_platform(struct bundle *bundle, const json_t *descriptors, int depth,
				  struct error *err)
{
	char others[LIST_SIZE] = "";

	if (depth > MAX_INDEX_DEPTH) {
		error_set(err, "its indexes nest more than %d deep", MAX_INDEX_DEPTH);
		return NULL;
	}
	for (size_t i = 0; i < json_array_size(descriptors); i++) {
		const json_t *descriptor = json_array_get(descriptors, i);
		const json_t *platform = json_object_get(descriptor, "platform");

		if (!platform_is_ours(platform)) {
			platform_describe(platform, others, sizeof(others));
			continue;
		}

		json_auto_t *document = read_described(bundle, descriptor, err);
		const json_t *nested = json_object_get(document, "manifests");

		return nested ? choose_by_platform(bundle, nested, depth + 1, err) :
				take_pointer(&document);
	}
	platform_refuse(others, err);
	return NULL;
}

static json_t *read_oci_manifest(struct bundle *bundle, const char *tag, struct error *err)
{
	json_auto_t *index = bundle_read_json(bundle, "index.json", (struct digest){ 0 }, err);

	if (!index)
		return NULL;

	json_auto_t *chosen =
		choose_by_tag(json_object_get(index, "manifests"), list_oci_names, tag, err);

	return chosen ? choose_by_platform(bundle, chosen, 0, err) : NULL;
}

int manifest_read_oci(struct manifest *manifest, struct bundle *bundle, const char *tag,
		      struct error *err)
{
	json_auto_t *image = read_oci_manifest(bundle, tag, err);

	if (!image)
		return -1;

	const json_t *layers = json_object_get(image, "layers");
	json_auto_t *configuration = read_described(bundle, json_object_get(image, "config"), err);

	if (!configuration || read_config(manifest, configuration, layers, err) < 0)
		return -1;
	for (size_t i = 0; i < manifest->layer_count; i++) {
		struct blob *blob = &manifest->layers[i].blob;
		struct blob_path path;

		if (locate(json_array_get(layers, i), &blob->digest, &path, err) < 0 ||
		    bundle_find(bundle, path.text, blob, err) < 0)
			return -1;
	}
	return 0;
}

int manifest_read_root(struct manifest *manifest, struct bundle *bundle, const char *tag,
		       struct error *err)
{
	manifest->layers[0].blob = bundle->whole;
	manifest->layer_count = 1;
	manifest->config = config_extract(NULL, err);
	return manifest->config ? 0 : -1;
}

void manifest_free(struct manifest *manifest)
{
	json_decref(take_pointer(&manifest->config));
}
