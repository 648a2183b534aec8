#include "sandbox/image/importer/tree.h"

#include <search.h>

#include "base/text.h"
#include "sandbox/image/bounds.h"

#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_MARKER ".wh..wh..opq"
#define MAX_SYMLINKS 40

struct allocation {
	struct allocation *next;
	uint64_t data[];
};

/* The way to a directory. */
struct walk {
	struct tree *tree;
	bool makes_directories;
	bool follows_symlinks;
	unsigned int symlinks_left;
	struct inode *at; /* NULL if the way leads nowhere */
};

static const struct attributes implied_directory = { .mode = S_IFDIR | 0755 };

static void *copy(struct tree *tree, const void *data, size_t size, struct error *err)
{
	struct allocation *allocation = malloc(sizeof(*allocation) + size);

	if (!allocation) {
		error_set(err, "out of memory");
		return NULL;
	}
	allocation->next = tree->allocations;
	tree->allocations = allocation;
	return memcpy(allocation->data, data, size);
}

void *tree_keep(struct tree *tree, const void *data, size_t size, struct error *err)
{
	tree->kept_bytes += size;
	if (tree->kept_bytes <= IMAGE_MAX_METADATA_MIB * MIB)
		return copy(tree, data, size, err);
	error_set(err, "names and attributes take more than the limit of %d MiB",
		  IMAGE_MAX_METADATA_MIB);
	return NULL;
}

void tree_init(struct tree *tree)
{
	*tree = (struct tree){
		.root = { .attributes = implied_directory, .names = &tree->root_name },
		.root_name = { .text = "", .inode = &tree->root },
	};
}

static void leave_alone(void *name)
{
}

void tree_free(struct tree *tree)
{
	tdestroy(take_pointer(&tree->index), leave_alone);
	while (tree->allocations) {
		struct allocation *first = tree->allocations;

		tree->allocations = first->next;
		free(first);
	}
}

static bool is_directory(const struct inode *inode)
{
	return inode && S_ISDIR(inode->attributes.mode);
}

/* One index serves every directory. The names in one that is gone are never looked up again. */
static int compare_names(const void *one, const void *other)
{
	const struct name *a = one, *b = other;

	if (a->directory != b->directory)
		return (uintptr_t)a->directory < (uintptr_t)b->directory ? -1 : 1;
	return strcmp(a->text, b->text);
}

static struct name *find_name(const struct walk *walk, const char *text)
{
	const struct name key = { .directory = walk->at, .text = text };
	struct name **found = tfind(&key, &walk->tree->index, compare_names);

	return found ? *found : NULL;
}

static int add_name(const struct walk *walk, const char *text, struct name **added,
		    struct error *err)
{
	struct tree *tree = walk->tree;
	struct name name = {
		.directory = walk->at,
		.sibling = walk->at->children,
		.path_length = walk->at->names->path_length + 1 + strlen(text),
	};

	if (name.path_length >= PATH_MAX)
		return error_set(err, "its path is longer than %d bytes", PATH_MAX - 1);
	if (++tree->name_count > IMAGE_MAX_ENTRIES)
		return error_set(err, "there are more files than the limit of %d",
				 IMAGE_MAX_ENTRIES);
	name.text = tree_keep(tree, text, strlen(text) + 1, err);
	*added = name.text ? copy(tree, &name, sizeof(name), err) : NULL;
	if (!*added)
		return -1;
	walk->at->children = *added;
	return tsearch(*added, &tree->index, compare_names) ? 0 : error_set(err, "out of memory");
}

/* Finds or makes a name, and marks it and those above it as the current layer's. */
static struct name *claim_name(const struct walk *walk, const char *text, struct error *err)
{
	struct name *name = find_name(walk, text);

	if (!name && add_name(walk, text, &name, err) < 0)
		return NULL;
	for (struct name *above = name; above->directory && above->layer != walk->tree->layer;
	     above = above->directory->names)
		above->layer = walk->tree->layer;
	return name;
}

static struct inode *put(const struct walk *walk, const char *text,
			 const struct attributes *attributes, struct error *err)
{
	struct name *name = claim_name(walk, text, err);

	if (!name)
		return NULL;

	const struct inode inode = { *attributes, S_ISDIR(attributes->mode) ? name : NULL };

	if (is_directory(name->inode) && is_directory(&inode))
		name->inode->attributes = *attributes;
	else
		name->inode = copy(walk->tree, &inode, sizeof(inode), err);
	return name->inode;
}

/* Takes the next part that is not `.` off the path. It is empty at the end. */
static int take_part(const char **path, char part[NAME_MAX + 1], struct error *err)
{
	do {
		*path += strspn(*path, "/");

		size_t length = strcspn(*path, "/");

		if (length > NAME_MAX)
			return error_set(err, "a name is longer than %d bytes", NAME_MAX);
		*(char *)mempcpy(part, *path, length) = '\0';
		*path += length;
	} while (text_equal(part, "."));
	return 0;
}

static int enter(struct walk *walk, const char *part, struct error *err);

static int follow(struct walk *walk, const char *target, struct error *err)
{
	char part[NAME_MAX + 1];

	if (!walk->symlinks_left--)
		return error_set(err, "there are too many symbolic links on the way: over %d",
				 MAX_SYMLINKS);
	if (*target == '/')
		walk->at = &walk->tree->root;
	while (walk->at && *target) {
		if (take_part(&target, part, err) < 0)
			return -1;
		if (text_equal(part, ".."))
			walk->at = walk->at->names->directory ?: walk->at;
		else if (*part && enter(walk, part, err) < 0)
			return -1;
	}
	return 0;
}

static int enter(struct walk *walk, const char *part, struct error *err)
{
	const struct name *name = walk->at ? find_name(walk, part) : NULL;
	struct inode *inode = name ? name->inode : NULL;

	if (inode && S_ISLNK(inode->attributes.mode) && walk->follows_symlinks)
		return follow(walk, inode->attributes.target, err);
	if (is_directory(inode) || !walk->makes_directories) {
		walk->at = is_directory(inode) ? inode : NULL;
		return 0;
	}
	if (inode && name->layer == walk->tree->layer)
		return error_set(err, "'%s' on the way is not a directory", part);
	walk->at = put(walk, part, &implied_directory, err);
	return walk->at ? 0 : -1;
}

/* Walks to the directory that holds the path's last part, which is empty for the root. */
static int walk_to_parent(struct walk *walk, const char *path, char last[NAME_MAX + 1],
			  struct error *err)
{
	char part[NAME_MAX + 1];

	walk->at = &walk->tree->root;
	walk->symlinks_left = MAX_SYMLINKS;
	*last = '\0';
	for (;;) {
		if (take_part(&path, part, err) < 0)
			return -1;
		if (!*part)
			return 0;
		if (text_equal(part, ".."))
			return error_set(err, "'..' is not allowed in a path");
		if (*last && enter(walk, last, err) < 0)
			return -1;
		text_copy(last, NAME_MAX + 1, part);
	}
}

static int refuse_root(struct error *err)
{
	return error_set(err, "the root has to be a directory");
}

struct inode *tree_add(struct tree *tree, const char *path, const struct attributes *attributes,
		       struct error *err)
{
	struct walk walk = { tree, .makes_directories = true, .follows_symlinks = true };
	char last[NAME_MAX + 1];

	if (walk_to_parent(&walk, path, last, err) < 0)
		return NULL;
	if (*last)
		return put(&walk, last, attributes, err);
	if (S_ISDIR(attributes->mode))
		return &tree->root;
	refuse_root(err);
	return NULL;
}

int tree_link(struct tree *tree, const char *path, const char *target, struct error *err)
{
	struct walk walk = { tree, .follows_symlinks = true };
	char last[NAME_MAX + 1];

	if (walk_to_parent(&walk, target, last, err) < 0)
		return -1;

	struct name *name = walk.at ? find_name(&walk, last) : NULL;
	struct inode *inode = name ? name->inode : NULL;

	if (!inode || is_directory(inode))
		return error_set(err, "it is a hard link to '%.200s', which is not an earlier file",
				 target);
	walk.makes_directories = true;
	if (walk_to_parent(&walk, path, last, err) < 0)
		return -1;
	if (!*last)
		return refuse_root(err);
	name = claim_name(&walk, last, err);
	if (!name)
		return -1;
	name->inode = inode;
	return 0;
}

static void hide_lower(const struct tree *tree, struct name *name);

static void make_opaque(const struct tree *tree, struct inode *directory)
{
	if (directory->opaque_in == tree->layer)
		return;
	directory->opaque_in = tree->layer;
	for (struct name *child = directory->children; child; child = child->sibling)
		hide_lower(tree, child);
}

/* A marker may come before or after what its own layer puts in the same place. */
static void hide_lower(const struct tree *tree, struct name *name)
{
	if (name->layer < tree->layer)
		name->inode = NULL;
	else if (is_directory(name->inode))
		make_opaque(tree, name->inode);
}

/* It follows no link: a marker in a directory that has become one must not reach its target. */
int tree_white_out(struct tree *tree, const char *path, struct error *err)
{
	struct walk walk = { tree };
	char last[NAME_MAX + 1];

	if (!strstr(path, WHITEOUT_PREFIX))
		return 0;
	if (walk_to_parent(&walk, path, last, err) < 0)
		return -1;

	const char *hidden = text_after(last, WHITEOUT_PREFIX);
	struct name *name = hidden && walk.at ? find_name(&walk, hidden) : NULL;

	if (walk.at && text_equal(last, OPAQUE_MARKER))
		make_opaque(tree, walk.at);
	else if (name)
		hide_lower(tree, name);
	return hidden != NULL;
}

const char *tree_path(const struct name *name, char buffer[PATH_MAX])
{
	buffer[name->path_length] = '\0';
	for (; name->directory; name = name->directory->names) {
		char *slash = buffer + name->directory->names->path_length;

		*slash = '/';
		memcpy(slash + 1, name->text, strlen(name->text));
	}
	return buffer + 1;
}
