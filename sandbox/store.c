#include "sandbox/store.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/paths.h"
#include "sandbox/record.h"

/* Drafts and removed entries. Whoever has one open holds a shared lock on it. */
#define LIMBO "tmp"
#define LIMBO_NAME_LENGTH 16
/* What stands for a slash of a name in the name of its directory. */
#define SLASH '+'
#define SANDBOX_NAME_MAX 63 /* it is also a host name */
#define SNAPSHOT_NAME_MAX 128

static const struct shelf {
	const char *directory;
	const char *noun;
	const char *lister;
	const char *punctuation;
	size_t name_max;
} shelves[] = {
	[ENTRY_SANDBOX] = { "sandboxes", "sandbox", "hutch ls", "-_.", SANDBOX_NAME_MAX },
	[ENTRY_SNAPSHOT] = { "snapshots", "snapshot", "hutch snapshots ls", "-_.",
			     SNAPSHOT_NAME_MAX },
	[ENTRY_IMAGE] = { "images", "image", "hutch image ls", "-_.:/@", NAME_MAX },
	[ENTRY_CACHED] = { "cache", "cache entry", "ls", "-", NAME_MAX },
};

int store_path(char path[PATH_MAX], struct error *err)
{
	static char known[PATH_MAX];

	if (!known[0] && paths_make_home(path, err) < 0)
		return -1;
	if (!known[0])
		text_copy(known, sizeof(known), path);
	text_copy(path, PATH_MAX, known);
	return 0;
}

int store_extend_path(char path[PATH_MAX], const char *name, struct error *err)
{
	if (!text_append(path, PATH_MAX, "/%s", name))
		return error_set(err, "the path of hutch's directory is too long");
	return 0;
}

int store_check_name(enum entry_kind kind, const char *name, struct error *err)
{
	const struct shelf *shelf = &shelves[kind];
	bool valid = isalnum((unsigned char)*name) && strlen(name) <= shelf->name_max;

	for (const char *at = name; valid && *at; at++)
		valid = isalnum((unsigned char)*at) || strchr(shelf->punctuation, *at);
	if (!valid)
		return error_set(
			err,
			"'%s' is not a valid %s name: start with a letter or digit, and use "
			"up to %zu letters, digits and '%s'",
			name, shelf->noun, shelf->name_max, shelf->punctuation);
	return 0;
}

static void swap_characters(char *text, char from, char to)
{
	while ((text = strchr(text, from)))
		*text = to;
}

static int make_directory(const char *directory, char path[PATH_MAX], struct error *err)
{
	if (store_path(path, err) < 0 || store_extend_path(path, directory, err) < 0)
		return -1;
	if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
		return error_errno(err, "cannot create %s", path);
	return 0;
}

static int locate(const char *directory, const char *name, char path[PATH_MAX], struct error *err)
{
	if (make_directory(directory, path, err) < 0)
		return -1;

	size_t length = strlen(path);

	if (store_extend_path(path, name, err) < 0)
		return -1;
	swap_characters(path + length + 1, '/', SLASH);
	return 0;
}

static int locate_in_limbo(char path[PATH_MAX], struct error *err)
{
	char name[LIMBO_NAME_LENGTH + 1];
	uint64_t number;

	random_fill(&number, sizeof(number));
	text_format(name, sizeof(name), "%016" PRIx64, number);
	return locate(LIMBO, name, path, err);
}

bool store_has_file(enum entry_kind kind, const char *name, const char *file)
{
	char path[PATH_MAX];
	struct error ignored;

	return locate(shelves[kind].directory, name, path, &ignored) == 0 &&
	       text_append(path, sizeof(path), "/%s", file) && access(path, F_OK) == 0;
}

static int refuse_taken(enum entry_kind kind, const char *name, struct error *err)
{
	error_format(err, ERROR_PLAIN,
		     "there is a %s named '%s' already: remove it, or choose another name",
		     shelves[kind].noun, name);
	err->code = EEXIST;
	return -1;
}

int store_check_unused(enum entry_kind kind, const char *name, struct error *err)
{
	if (store_check_name(kind, name, err) < 0)
		return -1;
	return store_has_file(kind, name, ".") ? refuse_taken(kind, name, err) : 0;
}

static int open_locked(const char *path, int lock)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 || flock(fd, lock) < 0 ? -1 : take_fd(&fd);
}

/* These two return 1 or 0, or -1 with errno if there is no telling. */
static int leads_to(const char *path, const struct stat *opened)
{
	struct stat named;

	if (lstat(path, &named) < 0)
		return errno == ENOENT ? 0 : -1;
	return opened->st_dev == named.st_dev && opened->st_ino == named.st_ino;
}

static int is_at(int fd, const char *path)
{
	struct stat opened;

	return fstat(fd, &opened) < 0 ? -1 : leads_to(path, &opened);
}

static int is_in_limbo(const struct dirent *file)
{
	return strlen(file->d_name) == LIMBO_NAME_LENGTH &&
	       !file->d_name[strspn(file->d_name, "0123456789abcdef")];
}

static int is_named(const struct dirent *file)
{
	return isalnum((unsigned char)file->d_name[0]);
}

static int list(const char *directory, int (*filter)(const struct dirent *),
		struct store_names *names, struct error *err)
{
	char path[PATH_MAX];

	if (make_directory(directory, path, err) < 0)
		return -1;

	int count = scandir(path, &names->items, filter, versionsort);

	if (count < 0)
		return error_errno(err, "cannot read %s", path);
	names->count = (size_t)count;
	return 0;
}

int store_list(enum entry_kind kind, struct store_names *names, struct error *err)
{
	if (list(shelves[kind].directory, is_named, names, err) < 0)
		return -1;
	for (size_t i = 0; i < names->count; i++)
		swap_characters(names->items[i]->d_name, SLASH, '/');
	return 0;
}

const char *store_name(const struct store_names *names, size_t index)
{
	return names->items[index]->d_name;
}

void store_names_free(struct store_names *names)
{
	while (names->count)
		free(names->items[--names->count]);
	free(take_pointer(&names->items));
}

/* What cannot be deleted now is left for the next sweep. */
void store_sweep(void)
{
	AUTO_NAMES struct store_names names = { 0 };
	char path[PATH_MAX];
	struct error ignored;

	if (list(LIMBO, is_in_limbo, &names, &ignored) < 0)
		return;
	for (size_t i = 0; i < names.count; i++) {
		if (locate(LIMBO, store_name(&names, i), path, &ignored) < 0)
			return;

		AUTO_CLOSE int fd = open_locked(path, LOCK_EX | LOCK_NB);

		/* A draft may have been published and closed since it was opened here. */
		if (fd >= 0 && is_at(fd, path) > 0)
			path_remove_tree(path);
	}
}

/* Looks only after letting go: a process that removed it a moment before could not delete it. */
static void let_go(struct entry *entry)
{
	struct stat opened;
	bool is_known = fstat(entry->fd, &opened) == 0;

	close_fd(&entry->fd);
	if (!is_known || !entry->name[0] || leads_to(entry->path, &opened) <= 0)
		store_sweep();
}

/* Returns 0 if the directory was swept or renamed before it could be locked. */
static int hold(struct entry *entry)
{
	entry->fd = open_locked(entry->path, LOCK_SH);

	int held = entry->fd < 0 ? -1 : is_at(entry->fd, entry->path);

	if (!held)
		let_go(entry);
	return held;
}

int entry_draft(struct entry *entry, enum entry_kind kind, struct error *err)
{
	int held = 0;

	*entry = (struct entry){ .kind = kind };
	store_sweep();
	while (held <= 0) {
		if (locate_in_limbo(entry->path, err) < 0)
			return -1;
		if (mkdir(entry->path, S_IRWXU) < 0)
			return error_errno(err, "cannot create %s", entry->path);
		held = hold(entry);
		if (held < 0 && errno != ENOENT)
			return error_errno(err, "cannot lock %s", entry->path);
	}
	entry->record = record_new();
	return entry->record ? 0 : error_set(err, "there is no memory for a record");
}

const char *entry_draft_name(const struct entry *draft)
{
	return strrchr(draft->path, '/') + 1;
}

int entry_borrow(struct entry *draft, enum entry_kind kind, const char *name, struct error *err)
{
	*draft = (struct entry){ .kind = kind };
	if (strlen(name) != LIMBO_NAME_LENGTH)
		return error_set(err, "'%s' is not the name of a draft", name);
	if (locate(LIMBO, name, draft->path, err) < 0)
		return -1;

	int held = hold(draft);

	text_format(draft->path, sizeof(draft->path), "the new %s", shelves[kind].noun);
	if (held < 0 && errno != ENOENT)
		return error_errno(err, "cannot lock %s", draft->path);
	return held > 0 ? 0 : error_set(err, "%s has been given up", draft->path);
}

int entry_find(struct entry *entry, enum entry_kind kind, const char *name, struct error *err)
{
	const struct shelf *shelf = &shelves[kind];
	int held = 0;

	*entry = (struct entry){ .kind = kind };
	if (store_check_name(kind, name, err) < 0 ||
	    locate(shelf->directory, name, entry->path, err) < 0)
		return -1;
	text_copy(entry->name, sizeof(entry->name), name);
	while (!held)
		held = hold(entry);
	if (held > 0)
		return 0;
	if (errno != ENOENT)
		return error_errno(err, "cannot open %s", entry->path);
	error_format(err, ERROR_PLAIN, "there is no %s '%s': '%s' lists them", shelf->noun, name,
		     shelf->lister);
	err->code = ENOENT;
	return -1;
}

int entry_open(struct entry *entry, enum entry_kind kind, const char *name, struct error *err)
{
	return entry_find(entry, kind, name, err) < 0 ? -1 : entry_read(entry, err);
}

int entry_is_published(const struct entry *entry, struct error *err)
{
	int answer = entry->name[0] ? is_at(entry->fd, entry->path) : 0;

	return answer < 0 ? error_errno(err, "cannot examine %s", entry->path) : answer;
}

bool entry_follow(struct entry *draft, const char *name)
{
	char path[PATH_MAX];
	struct error ignored;

	if (locate(shelves[draft->kind].directory, name, path, &ignored) < 0 ||
	    is_at(draft->fd, path) <= 0)
		return false;
	text_copy(draft->name, sizeof(draft->name), name);
	text_copy(draft->path, sizeof(draft->path), path);
	return true;
}

int entry_read(struct entry *entry, struct error *err)
{
	json_t *record = record_read(entry->fd, err);

	if (!record) {
		error_format(err, ERROR_AS_PREFIX, "cannot use %s '%s'", shelves[entry->kind].noun,
			     entry->name);
		err->code = EBADMSG;
		return -1;
	}
	json_decref(entry->record);
	entry->record = record;
	return 0;
}

int entry_write(struct entry *entry, struct error *err)
{
	if (record_write(entry->fd, entry->record, !entry->is_transient) == 0)
		return 0;
	if (errno == EMSGSIZE)
		return error_set(err,
				 "labels, variables and rules take more than the limit of %d MiB",
				 (int)(RECORD_SIZE_MAX / MIB));
	return error_errno(err, "cannot write the record in %s", entry->path);
}

/* Held from seeing what a name leads to until taking that name away, and to sync a rename. */
static int lock_shelf(enum entry_kind kind, struct error *err)
{
	char path[PATH_MAX];

	if (make_directory(shelves[kind].directory, path, err) < 0)
		return -1;

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || flock(fd, LOCK_EX) < 0)
		return error_errno(err, "cannot lock %s", path);
	return take_fd(&fd);
}

/* An entry is never empty, so a plain rename replaces none. */
static int rename_draft(const char *draft, const char *path, bool replace)
{
	if (replace && renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_EXCHANGE) == 0)
		return 0;
	return replace && errno != ENOENT && errno != EINVAL ? -1 : rename(draft, path);
}

static int publish(struct entry *entry, const char *name, bool replace, const struct entry *old,
		   struct error *err)
{
	const struct shelf *shelf = &shelves[entry->kind];
	char path[PATH_MAX];

	if (store_check_name(entry->kind, name, err) < 0 ||
	    locate(shelf->directory, name, path, err) < 0 || entry_write(entry, err) < 0)
		return -1;

	AUTO_CLOSE int shelf_fd = lock_shelf(entry->kind, err);

	if (shelf_fd < 0)
		return -1;

	int is_current = old ? entry_is_published(old, err) : 1;

	if (is_current < 0)
		return -1;
	if (!is_current)
		return error_set(err, "%s '%s' was removed or replaced meanwhile", shelf->noun,
				 name);
	if (rename_draft(entry->path, path, replace) < 0)
		return errno == ENOTEMPTY || errno == EEXIST ?
			       refuse_taken(entry->kind, name, err) :
			       error_errno(err, "cannot create %s", path);
	text_copy(entry->name, sizeof(entry->name), name);
	text_copy(entry->path, sizeof(entry->path), path);
	flock(shelf_fd, LOCK_UN);
	if (!entry->is_transient && fsync(shelf_fd) < 0)
		return error_errno(err, "cannot sync the directory of %s", path);
	return 0;
}

int entry_publish(struct entry *entry, const char *name, struct error *err)
{
	return publish(entry, name, false, NULL, err);
}

int entry_replace(struct entry *entry, const char *name, struct error *err)
{
	int result = publish(entry, name, true, NULL, err);

	store_sweep();
	return result;
}

int entry_supersede(struct entry *entry, const struct entry *old, struct error *err)
{
	return publish(entry, old->name, true, old, err);
}

int entry_remove(struct entry *entry, struct error *err)
{
	AUTO_CLOSE int shelf_fd = lock_shelf(entry->kind, err);
	char path[PATH_MAX];

	if (shelf_fd < 0 || locate_in_limbo(path, err) < 0)
		return -1;

	int is_there = entry_is_published(entry, err);

	if (is_there > 0 && rename(entry->path, path) < 0)
		return error_errno(err, "cannot remove %s", entry->path);
	return MIN(is_there, 0);
}

void entry_close(struct entry *entry)
{
	json_decref(take_pointer(&entry->record));
	if (entry->fd > 0)
		let_go(entry);
}

int entry_file_path(const struct entry *entry, const char *file, char path[PATH_MAX],
		    struct error *err)
{
	text_copy(path, PATH_MAX, entry->path);
	return store_extend_path(path, file, err);
}

int entry_create_file(struct entry *entry, const char *file, struct error *err)
{
	AUTO_CLOSE int fd =
		openat(entry->fd, file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

	if (fd < 0 ||
	    (!entry->is_transient && fsync(entry->fd) < 0 && file_discard(entry->fd, file) < 0))
		return error_errno(err, "cannot create %s in %s", file, entry->path);
	return 0;
}

int entry_seal(struct entry *entry, const char *file, struct error *err)
{
	struct stat status;

	if (fstatat(entry->fd, file, &status, 0) < 0 ||
	    (status.st_uid != geteuid() &&
	     fchownat(entry->fd, file, geteuid(), getegid(), 0) < 0) ||
	    fchmodat(entry->fd, file, S_IRUSR | S_IRGRP | S_IROTH, 0) < 0)
		return error_errno(err, "cannot make %s in %s read-only", file, entry->path);
	return 0;
}

uint64_t entry_file_bytes(const struct entry *entry, const char *file)
{
	struct stat status;

	return fstatat(entry->fd, file, &status, 0) < 0 ? 0 :
							  (uint64_t)status.st_blocks * S_BLKSIZE;
}

int entry_share(const struct entry *from, const char *file, struct entry *to, struct error *err)
{
	if (linkat(from->fd, file, to->fd, file, 0) == 0)
		return 0;

	bool has_no_links = errno == EXDEV || errno == EMLINK || errno == EPERM || errno == ENOTSUP;

	if (!has_no_links || file_copy(from->fd, file, to->fd, file) < 0)
		return error_errno(err, "cannot use %s/%s", from->path, file);
	return 0;
}
