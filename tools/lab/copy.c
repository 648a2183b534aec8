/*
 * Opening a file of the host's means waiting for the host, even when its contents are cached, and a
 * counted lab's clock leaps ahead whenever it waits. A file with a copy mounted over it is spared.
 */
#include <fcntl.h>
#include <ftw.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "tools/lab/plan.h"
#include "tools/lab/system.h"

static int copy_contents(int to, int from)
{
	ssize_t copied;

	do
		copied = sendfile(to, from, NULL, GIB);
	while (copied > 0);
	return copied;
}

static int copy_file(const char *path, const struct stat *status)
{
	const struct timespec times[] = { status->st_atim, status->st_mtim };
	char copy_path[] = LAB_DIR "/copy-XXXXXX";
	AUTO_CLOSE int original = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int copy = mkostemp(copy_path, O_CLOEXEC);

	if (original < 0 || copy < 0 || copy_contents(copy, original) < 0 ||
	    fchmod(copy, status->st_mode) < 0 || futimens(copy, times) < 0)
		return -1;
	return mount(copy_path, path, NULL, MS_BIND, NULL);
}

static int copy_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
	if (type == FTW_DNR || type == FTW_NS)
		return -1;
	return S_ISREG(status->st_mode) ? copy_file(path, status) : 0;
}

int copy_to_ram(const char *path, struct error *err)
{
	if (nftw(path, copy_entry, 16, FTW_PHYS) < 0)
		return error_errno(err, "cannot copy %s into the lab's RAM", path);
	return 0;
}
