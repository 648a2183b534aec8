#include "sandbox/image/importer/attributes.h"

#include <archive.h>
#include <linux/limits.h>
#include <sys/sysmacros.h>

#include "base/text.h"

#define MAX_MAJOR (BIT(12) - 1)
#define MAX_MINOR (BIT(20) - 1)

/* The guest's overlay would obey its own attributes, and a pax record's key ends at `=`. */
static bool is_storable(const char *name)
{
	const char *rest = text_after(name, "user.")		 ?:
				   text_after(name, "security.") ?:
								   text_after(name, "trusted.");

	return rest && *rest && !strchr(rest, '=') && !text_after(name, "trusted.overlay.");
}

static int read_xattrs(struct xattr **list, struct archive_entry *entry, struct tree *tree,
		       struct error *err)
{
	struct xattr xattr;

	archive_entry_xattr_reset(entry);
	while (archive_entry_xattr_next(entry, &xattr.name, &xattr.value, &xattr.size) ==
	       ARCHIVE_OK) {
		if (!is_storable(xattr.name))
			continue;
		if (strlen(xattr.name) > XATTR_NAME_MAX || xattr.size > XATTR_SIZE_MAX)
			return error_set(err, "an extended attribute is larger than Linux allows");
		xattr.next = *list;
		xattr.name = tree_keep(tree, xattr.name, strlen(xattr.name) + 1, err);
		xattr.value = tree_keep(tree, xattr.value ?: "", xattr.size, err);
		*list = tree_keep(tree, &xattr, sizeof(xattr), err);
		if (!xattr.name || !xattr.value || !*list)
			return -1;
	}
	return 0;
}

static int read_target(struct attributes *attributes, const char *target, struct tree *tree,
		       struct error *err)
{
	if (!target || !*target || strlen(target) >= PATH_MAX)
		return error_set(err, "a symbolic link's target takes 1 to %d bytes", PATH_MAX - 1);
	attributes->target = tree_keep(tree, target, strlen(target) + 1, err);
	return attributes->target ? 0 : -1;
}

static int read_device(struct attributes *attributes, struct archive_entry *entry,
		       struct error *err)
{
	uint64_t major = archive_entry_rdevmajor(entry), minor = archive_entry_rdevminor(entry);

	if (major > MAX_MAJOR || minor > MAX_MINOR)
		return error_set(err, "its device number is out of range");
	attributes->device = makedev(major, minor);
	return 0;
}

int attributes_read(struct attributes *attributes, struct archive_entry *entry, struct tree *tree,
		    struct error *err)
{
	uint64_t uid = archive_entry_uid(entry), gid = archive_entry_gid(entry);
	int64_t mtime = archive_entry_mtime(entry);

	if (uid >= UINT32_MAX || gid >= UINT32_MAX)
		return error_set(err, "its owner is out of range");
	*attributes = (struct attributes){
		.mode = archive_entry_mode(entry),
		.uid = uid,
		.gid = gid,
		.mtime = MIN(MAX(mtime, 0), UINT32_MAX),
	};
	if (read_xattrs(&attributes->xattrs, entry, tree, err) < 0)
		return -1;
	switch (attributes->mode & S_IFMT) {
	case S_IFREG:
		attributes->size = archive_entry_size(entry);
		return 0;
	case S_IFLNK:
		return read_target(attributes, archive_entry_symlink(entry), tree, err);
	case S_IFBLK:
	case S_IFCHR:
		return read_device(attributes, entry, err);
	case S_IFDIR:
	case S_IFIFO:
		return 0;
	default:
		return error_set(err, "it is no kind of file that an image can hold");
	}
}
