#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"
#include "tools/lab/lab.h"
#include "tools/lab/plan.h"

#define FILE_SIZE_MAX (64 * MIB)

/* Variables that name a directory which the lab's own /tmp or /run may have hidden. */
static const char *const directory_variables[] = { "TMPDIR", "XDG_RUNTIME_DIR" };

struct initramfs {
	const struct lab *lab;
	struct buf archive;
	struct buf plan;
};

static void initramfs_free(struct initramfs *initramfs)
{
	buf_free(&initramfs->archive);
	buf_free(&initramfs->plan);
}

static void cpio_append_padded(struct buf *archive, const void *data, size_t length)
{
	buf_append(archive, data, length);
	buf_append_le(archive, 0, -archive->length % 4);
}

/* The "newc" format: see Documentation/driver-api/early-userspace/buffer-format.rst in Linux. */
static void cpio_add(struct buf *archive, const char *name, const struct buf *contents)
{
	size_t name_size = strlen(name) + 1;
	/* Inode, mode, uid, gid, links, time, size, four device numbers, name size, checksum. */
	size_t fields[] = { 0, S_IFREG | 0755, 0, 0, 1, 0, contents->length, 0, 0, 0,
			    0, name_size,      0 };

	buf_printf(archive, "070701");
	ARRAY_FOR_EACH(field, fields)
		buf_printf(archive, "%08zx", *field);
	cpio_append_padded(archive, name, name_size);
	cpio_append_padded(archive, contents->data, contents->length);
}

static void plan_add(struct initramfs *initramfs, enum plan_step step, const char *path)
{
	buf_printf(&initramfs->plan, "%c%s%c", step, path, '\0');
}

static int read_guest_file(const struct lab *lab, const char *name, struct buf *contents,
			   struct error *err)
{
	char path[PATH_MAX];

	text_format(path, sizeof(path), "%s/%s", lab->guest_dir, name);
	if (file_read(AT_FDCWD, path, FILE_SIZE_MAX, contents) < 0)
		return error_errno(err, "cannot read %s", path);
	return 0;
}

static int add_guest_file(struct initramfs *initramfs, const char *source, const char *name,
			  struct error *err)
{
	AUTO_BUF struct buf contents = {};

	if (read_guest_file(initramfs->lab, source, &contents, err) < 0)
		return -1;
	cpio_add(&initramfs->archive, name, &contents);
	return 0;
}

static int add_modules(struct initramfs *initramfs, const char *list, struct error *err)
{
	AUTO_BUF struct buf names = {};
	char source[PATH_MAX];
	char *rest;

	if (read_guest_file(initramfs->lab, list, &names, err) < 0)
		return -1;
	for (char *name = strtok_r((char *)names.data, "\n", &rest); name;
	     name = strtok_r(NULL, "\n", &rest)) {
		text_format(source, sizeof(source), "debian/lab-modules/%s", name);
		if (add_guest_file(initramfs, source, name, err) < 0)
			return -1;
		plan_add(initramfs, PLAN_MODULE, name);
	}
	return 0;
}

static void plan_files(struct initramfs *initramfs)
{
	const struct lab *lab = initramfs->lab;
	const char *copies = (const char *)lab->copies.data;

	if (geteuid() != 0)
		plan_add(initramfs, PLAN_ROOTLESS, "");
	if (!lab->root) {
		plan_add(initramfs, PLAN_REVEAL, lab->programs_dir);
		plan_add(initramfs, PLAN_REVEAL, lab->guest_dir);
	}
	for (unsigned int i = 0; i < lab->share_count; i++)
		plan_add(initramfs, PLAN_SHARE, lab->shares[i]);
	ARRAY_FOR_EACH(variable, directory_variables) {
		const char *path = getenv(*variable);

		if (path && *path == '/')
			plan_add(initramfs, PLAN_DIRECTORY, path);
	}
	for (size_t at = 0; at < lab->copies.length; at += strlen(copies + at) + 1)
		plan_add(initramfs, PLAN_COPY, copies + at);
}

static void plan_umask(struct initramfs *initramfs)
{
	mode_t mask = umask(0);
	char text[8];

	umask(mask);
	text_format(text, sizeof(text), "%o", mask);
	plan_add(initramfs, PLAN_UMASK, text);
}

static int assemble(struct initramfs *initramfs, struct error *err)
{
	plan_add(initramfs, PLAN_VERSION, HUTCH_VERSION);
	if (add_guest_file(initramfs, "lab-init", "init", err) < 0 ||
	    add_modules(initramfs, "debian/lab.modules", err) < 0)
		return -1;
	if (initramfs->lab->network && add_modules(initramfs, "debian/network.modules", err) < 0)
		return -1;
	plan_files(initramfs);
	plan_umask(initramfs);
	if (initramfs->lab->network)
		plan_add(initramfs, PLAN_NETWORK, "eth0");

	cpio_add(&initramfs->archive, PLAN_FILE, &initramfs->plan);
	if (initramfs->archive.failed || initramfs->plan.failed || initramfs->lab->copies.failed)
		return error_set(err, "out of memory");
	return 0;
}

int initramfs_create(const struct lab *lab, struct error *err)
{
	CLEANUP(initramfs_free) struct initramfs initramfs = { .lab = lab };

	if (assemble(&initramfs, err) < 0)
		return -1;

	AUTO_CLOSE int fd = memfd_create("initramfs", MFD_CLOEXEC);

	if (fd < 0 || fd_write_all(fd, initramfs.archive.data, initramfs.archive.length) < 0)
		return error_errno(err, "cannot write the lab's initramfs");
	return take_fd(&fd);
}
