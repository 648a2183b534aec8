#include "sandbox/image/fetch.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/image/bounds.h"
#include "sandbox/image/reference.h"

static uint64_t size_of_files(int dir_fd, const char *path)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	struct stat status;
	uint64_t size = 0;

	if (!directory)
		return 0;
	for (const struct dirent *file; (file = readdir(directory));)
		if (fstatat(fd, file->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
			size += status.st_size;
	take_fd(&fd);
	closedir(directory);
	return size;
}

/* A registry can send without end. A blob is at the top while it arrives. */
static int check_size(struct pipeline *pipeline, struct error *err)
{
	int fd = pipeline->stages->directory_fd;

	if (size_of_files(fd, ".") + size_of_files(fd, "blobs/sha256") > IMAGE_MAX_BYTES)
		return error_set(err, "it is larger than the limit of %d GiB", IMAGE_MAX_GIB);
	return 0;
}

/* skopeo's last words are `time="..." level=fatal msg="..."`, with Go's escapes. */
static int unwrap_message(struct error *err)
{
	static const char key[] = "level=fatal msg=\"";
	const char *from = strstr(err->message, key);
	char *to = err->message;

	if (!from)
		return -1;
	for (from += strlen(key); *from && *from != '"'; from++) {
		from += *from == '\\' && (from[1] == '"' || from[1] == '\\');
		*to++ = *from;
	}
	*to = '\0';
	return -1;
}

int fetch_image(const char *reference, int directory_fd, const struct interrupts *interrupts,
		struct error *err)
{
	char url[PATH_MAX];

	if (!reference_to_url(url, sizeof(url), reference))
		return error_set(err, "the reference is too long");

	const char *tls = reference_is_loopback(reference) ? "--src-tls-verify=false" :
							     "--src-tls-verify=true";
	/* Signatures are still checked against the host's policy, but a layout cannot hold them. */
	const char *argv[] = { "skopeo", "--tmpdir=.", "copy",	"--remove-signatures",
			       tls,	 url,	       "oci:.", NULL };
	struct stage skopeo = { argv, "skopeo", directory_fd };
	struct pipeline pipeline = {
		&skopeo, 1, -1, isatty(STDERR_FILENO) ? STDERR_FILENO : -1, interrupts, check_size,
	};
	int result = pipeline_run(&pipeline, err);

	buf_free(&skopeo.said);
	return result < 0 ? unwrap_message(err) : 0;
}
