/*
 * What hutch keeps for a user, which docs/storage.md describes. Each thing is an entry: a directory
 * with a versioned record in it. An entry is drafted out of sight, and appears and goes by one
 * rename, so any number of processes may work at once, and any may be killed.
 *
 * Entries share a file by a hard link, which leaves it to the file system to count references.
 */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "base/cleanup.h"
#include "base/error.h"

enum entry_kind {
	ENTRY_SANDBOX,
	ENTRY_SNAPSHOT,
	ENTRY_IMAGE,
	ENTRY_CACHED,
};

/* All zeroes is a closed one. An open entry's files stay, even if another process removes it. */
struct entry {
	enum entry_kind kind;
	char name[NAME_MAX + 1]; /* empty while it is a draft */
	char path[PATH_MAX];	 /* absolute, and free of symbolic links */
	int fd;			 /* of the directory */
	json_t *record;
	bool is_transient; /* it need not outlast a power cut, so nothing is synced */
};

#define AUTO_ENTRY CLEANUP(entry_close)

/* The store's private directory, which is made if need be. */
MUST_CHECK int store_path(char path[PATH_MAX], struct error *err);
/* Appends a slash and the name to a path in the store. Fails if the result does not fit. */
MUST_CHECK int store_extend_path(char path[PATH_MAX], const char *name, struct error *err);
MUST_CHECK int store_check_name(enum entry_kind kind, const char *name, struct error *err);
/* For a refusal ahead of slow work. Only entry_publish() has the last word. */
MUST_CHECK int store_check_unused(enum entry_kind kind, const char *name, struct error *err);
/* False also if there is no telling. */
bool store_has_file(enum entry_kind kind, const char *name, const char *file);
/* Deletes the drafts and removed entries that no process has open. */
void store_sweep(void);

/* The names of a kind's entries, in order. */
struct store_names {
	struct dirent **items;
	size_t count;
};

#define AUTO_NAMES CLEANUP(store_names_free)

MUST_CHECK int store_list(enum entry_kind kind, struct store_names *names, struct error *err);
const char *store_name(const struct store_names *names, size_t index);
void store_names_free(struct store_names *names);

/* Its record starts with "version" and "created". Closing a draft deletes it. */
MUST_CHECK int entry_draft(struct entry *entry, enum entry_kind kind, struct error *err);
/*
 * For another process to fill a draft, one tells it entry_draft_name(). A descriptor would keep the
 * draft in being for as long as it lay unread, and its ".." would lead a keeper out of the store.
 */
const char *entry_draft_name(const struct entry *draft);
MUST_CHECK int entry_borrow(struct entry *draft, enum entry_kind kind, const char *name,
			    struct error *err);
/*
 * Writes a draft's record and names it. Its other files must have been synced. A name that is taken
 * gives EEXIST, and leaves the draft as it is; entry_replace() removes the entry that has it.
 */
MUST_CHECK int entry_publish(struct entry *entry, const char *name, struct error *err);
MUST_CHECK int entry_replace(struct entry *entry, const char *name, struct error *err);
/* Replaces that very entry, and fails if its name no longer leads to it. */
MUST_CHECK int entry_supersede(struct entry *entry, const struct entry *old, struct error *err);

/* No such entry gives ENOENT. entry_find() reads no record, so it finds damaged ones too. */
MUST_CHECK int entry_open(struct entry *entry, enum entry_kind kind, const char *name,
			  struct error *err);
MUST_CHECK int entry_find(struct entry *entry, enum entry_kind kind, const char *name,
			  struct error *err);
/* 1 if its name still leads to it, and 0 if not. */
MUST_CHECK int entry_is_published(const struct entry *entry, struct error *err);
/* Whether a child process has published this draft under that name, which it then takes here. */
bool entry_follow(struct entry *draft, const char *name);
/* Takes its name away. The last process to close it deletes its files. */
MUST_CHECK int entry_remove(struct entry *entry, struct error *err);
void entry_close(struct entry *entry);

/* The record is replaced whole or not at all. Only one process at a time may write it. */
MUST_CHECK int entry_read(struct entry *entry, struct error *err);
MUST_CHECK int entry_write(struct entry *entry, struct error *err);

/* Fails if the result does not fit. */
MUST_CHECK int entry_file_path(const struct entry *entry, const char *file, char path[PATH_MAX],
			       struct error *err);
/* An empty one, which must not exist yet. */
MUST_CHECK int entry_create_file(struct entry *entry, const char *file, struct error *err);
/* Makes a file this user's, and one that any monitor may read and none may change. */
MUST_CHECK int entry_seal(struct entry *entry, const char *file, struct error *err);
/* What it takes of the host's disk; 0 if it is missing. */
uint64_t entry_file_bytes(const struct entry *entry, const char *file);
/* Gives `to` a file that never changes again: a hard link if it can, else a sparse copy. */
MUST_CHECK int entry_share(const struct entry *from, const char *file, struct entry *to,
			   struct error *err);
