#include "sandbox/blank_disk.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/text.h"
#include "sandbox/cache.h"
#include "sandbox/child.h"
#include "sandbox/guest_text.h"
#include "sandbox/layers.h"
#include "sandbox/record.h"

/* All of it is for the user, it is never resized, and what is not written of a new file is zero. */
#define FORMAT_OPTIONS                                                                  \
	"-qF", "-text4", "-Tdefault", "-b4096", "-m0", "-O^resize_inode,sparse_super2", \
		"-Elazy_itable_init=1,lazy_journal_init=1,num_backup_sb=0,root_owner=0:0"

const char *blank_disk_maker(struct error *err)
{
	/* A user's PATH often has none of these. */
	static const char *const places[] = { "/usr/sbin/mke2fs", "/sbin/mke2fs", "/usr/bin/mke2fs",
					      "/usr/local/sbin/mke2fs",
					      "/run/current-system/sw/bin/mke2fs" };

	ARRAY_FOR_EACH(path, places)
		if (access(*path, X_OK) == 0)
			return *path;
	error_format(err, ERROR_PLAIN, "cannot find mke2fs, which makes a sandbox's disk");
	return NULL;
}

static int format(const char *path, struct error *err)
{
	const char *argv[] = { blank_disk_maker(err), FORMAT_OPTIONS, path, NULL };
	AUTO_CLOSE int output_fd = memfd_create("mke2fs", MFD_CLOEXEC);
	char output[256], text[256];

	if (!argv[0])
		return -1;

	int status = output_fd < 0 ? -1 : child_run((char *const *)argv, output_fd);

	if (status <= 0)
		return status < 0 ? error_errno(err, "cannot run %s", argv[0]) : 0;
	if (WIFSIGNALED(status))
		return error_set(err, "mke2fs was ended by a signal: %s",
				 strsignal(WTERMSIG(status)));

	ssize_t length = fd_pread_all(output_fd, output, sizeof(output), 0);

	return error_set(err, "mke2fs cannot make a sandbox's disk: %s",
			 guest_text(text, sizeof(text), output, (size_t)MAX(length - 1, 0)));
}

static int make(struct entry *draft, const json_t *inputs, struct error *err)
{
	char path[PATH_MAX];

	if (entry_file_path(draft, BLANK_DISK_FILE, path, err) < 0 ||
	    entry_create_file(draft, BLANK_DISK_FILE, err) < 0)
		return -1;
	if (truncate(path, (off_t)(record_number(inputs, "size_mib") * MIB)) < 0)
		return error_errno(err, "cannot make a disk of that size in %s", draft->path);
	return format(path, err) < 0 ? -1 : entry_seal(draft, BLANK_DISK_FILE, err);
}

int blank_disk_add(struct entry *sandbox, uint64_t size_mib, struct error *err)
{
	json_auto_t *inputs = json_pack("{s:s, s:I, s:s}", "what", "disk", "size_mib",
					(json_int_t)size_mib, "hutch", HUTCH_VERSION);
	AUTO_ENTRY struct entry blank = { 0 };

	if (cache_obtain(&blank, inputs, make, err) < 0)
		return -1;
	return entry_share(&blank, BLANK_DISK_FILE, sandbox, err);
}
