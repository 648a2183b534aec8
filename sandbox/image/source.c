#include "sandbox/image/source.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/image/importer/protocol.h"
#include "sandbox/image/reference.h"

static const struct transport {
	const char *prefix;
	const char *format;
} transports[] = {
	{ "docker-archive:", IMPORTER_DOCKER },
	{ "oci-archive:", IMPORTER_OCI },
	{ "oci:", IMPORTER_OCI },
	{ "rootfs:", IMPORTER_ROOT },
};

static const struct transport *find_transport(const char *text)
{
	ARRAY_FOR_EACH(transport, transports)
		if (text_after(text, transport->prefix))
			return transport;
	return NULL;
}

bool source_names_a_file(const char *text)
{
	return find_transport(text) ||
	       fnmatch("@([./~]*|*.tar|*.tar.*|*.tgz)", text, FNM_EXTMATCH) == 0;
}

static int open_path(const char *path)
{
	if (text_equal(path, "-"))
		return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	return open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
}

/* Both may hold colons, so the path is the longest that exists. */
static int open_path_and_tag(struct source *source, const char *text)
{
	char path[PATH_MAX], *colon;

	if (!text_copy(path, sizeof(path), text)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	while ((source->fd = open_path(path)) < 0 && errno == ENOENT &&
	       (colon = strrchr(path, ':'))) {
		*colon = '\0';
		source->tag = text + (colon - path) + 1;
	}
	return source->fd;
}

static int classify(struct source *source, struct error *err)
{
	bool is_any = text_equal(source->format, IMPORTER_ANY);
	struct stat status;

	if (fstat(source->fd, &status) < 0)
		return error_errno(err, "cannot examine it");
	if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
		return error_set(err, "it is a terminal or another device, not an archive");
	if (source->tag && (is_any || text_equal(source->format, IMPORTER_ROOT)))
		return error_set(err, "there is no such file, and only an image can have a :TAG");
	if (!S_ISDIR(status.st_mode) || text_equal(source->format, IMPORTER_OCI))
		return 0;
	if (text_equal(source->format, IMPORTER_DOCKER))
		return error_set(err, "it is a directory, not an archive");
	if (is_any && faccessat(source->fd, "oci-layout", F_OK, 0) == 0) {
		source->format = IMPORTER_OCI;
	} else {
		source->kind = SOURCE_DIRECTORY;
		source->format = IMPORTER_ROOT;
	}
	return 0;
}

static int open_bare(struct source *source, const char *text, struct error *err)
{
	source->format = IMPORTER_ANY;
	source->fd = open_path(text);
	if (source->fd >= 0)
		return classify(source, err);
	if (errno != ENOENT || source_names_a_file(text))
		return error_errno(err, "cannot open it");
	if (!reference_is_evident(text))
		return error_set(
			err, "there is no such file; for an image in a registry, write %s:latest",
			text);
	source->kind = SOURCE_REGISTRY;
	source->reference = text;
	return 0;
}

int source_open(struct source *source, const char *text, struct error *err)
{
	const struct transport *transport = find_transport(text);
	const char *reference = text_after(text, REFERENCE_SCHEME);

	*source = (struct source){ text, reference ? SOURCE_REGISTRY : SOURCE_IMPORTABLE, -1,
				   reference };
	if (reference)
		return 0;
	if (!transport)
		return open_bare(source, text, err);
	source->format = transport->format;
	if (open_path_and_tag(source, text + strlen(transport->prefix)) < 0)
		return error_errno(err, "cannot open it");
	return classify(source, err);
}

void source_close(struct source *source)
{
	close_fd(&source->fd);
}
