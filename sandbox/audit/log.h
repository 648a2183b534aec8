/*
 * Writes a sandbox's audit log, which docs/audit.md describes. Each record is one write to the end
 * of the file, so any number of processes may write at once and none ever waits for another. One
 * that is killed can leave the start of a record, which readers know to step over.
 */
#pragma once

#include "sandbox/audit/text.h"
#include "sandbox/store.h"

/* Raise it when an earlier release would misread a record. New events and members need not. */
#define AUDIT_VERSION 1
/* Every record starts with this and a digit. A quote in a string is escaped, so no text can. */
#define AUDIT_RECORD_START "{\"version\":"

#define AUDIT_SUFFIX ".jsonl"
/* A log's id is its sandbox's name, this, and the time at which that sandbox was made. */
#define AUDIT_ID_SEPARATOR '@'
#define AUDIT_ID_SIZE 128
#define AUDIT_TAG_SIZE sizeof("01234567")

enum audit_source {
	AUDIT_HOST,  /* observed it */
	AUDIT_GUEST, /* reported it */
};

/* All zeroes is a closed one, to which writing does nothing. */
struct audit_log {
	int fd;
	uint64_t unwritten; /* records that the disk refused, and no record tells of yet */
};

#define AUTO_AUDIT_LOG CLEANUP(audit_close)

/* Gives the draft of a sandbox a log of its own, whoever has had that name before. */
MUST_CHECK int audit_assign_id(struct entry *draft, const char *name, struct error *err);
void audit_get_id(const struct entry *sandbox, char id[AUDIT_ID_SIZE]);
MUST_CHECK int audit_directory(char path[PATH_MAX], struct error *err);
MUST_CHECK int audit_path(const char *id, char path[PATH_MAX], struct error *err);

/* Creates it if need be. */
MUST_CHECK int audit_open(struct audit_log *log, const char *id, struct error *err);
void audit_close(struct audit_log *log);
/* Whether any process has the log behind a reader's descriptor open for writing. */
bool audit_has_writer(int fd);

/* Makes up what ties the records of one command or copy together. */
void audit_make_tag(char tag[AUDIT_TAG_SIZE]);

/* Takes over `members`, an object; NULL stands for one that there was no memory for. */
void audit_write(struct audit_log *log, enum audit_source source, const char *event,
		 json_t *members);
/* The same, unless the record would take more than `room` bytes. Returns its size, or else 0. */
size_t audit_write_within(struct audit_log *log, size_t room, enum audit_source source,
			  const char *event, json_t *members);
/* Records that `count` of `what` are missing. */
void audit_write_loss(struct audit_log *log, enum audit_source source, const char *what,
		      uint64_t count, const char *reason);
/* Records the count in `unwritten`, if the disk now has room. Every write does this first. */
void audit_own_up(struct audit_log *log);
