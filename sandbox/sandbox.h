/*
 * A sandbox as an entry of the store. Its record has a "spec", which is what its snapshots and
 * clones inherit. It runs for as long as a keeper holds its lock, so no record can go stale about
 * that.
 */
#pragma once

#include <sys/types.h>

#include "sandbox/record.h"
#include "sandbox/store.h"

#define IMAGE_FILE "root.img"
/* A snapshot has these, and so has a sandbox until it has been restored from them. */
#define STATE_FILE "state"
#define MEMORY_FILE "memory"

/* The flag of a spec that leaves the guest's processes out of the audit log. */
#define SANDBOX_UNTRACED "no_process_audit"

static inline json_t *sandbox_spec(const struct entry *entry)
{
	return json_object_get(entry->record, "spec");
}

static inline uint64_t sandbox_number(const struct entry *entry, const char *key)
{
	return record_number(sandbox_spec(entry), key);
}

/*
 * Until the descriptor that it returns is closed, no new keeper comes, and nobody else gets past
 * this call. So if there is no keeper, the caller may write the record.
 */
MUST_CHECK int sandbox_bar_keepers(const struct entry *sandbox, struct error *err);
/* Makes this process the keeper, until it ends. If there is one already, gives EBUSY. */
MUST_CHECK int sandbox_take_keeper_lock(struct entry *sandbox, struct error *err);
/*
 * 0 if it has none. -1 and errno if it may have one: EREMOTE stands for one in another PID
 * namespace. Not for that keeper to call.
 */
pid_t sandbox_keeper(const struct entry *sandbox);
/* "starting", "running", "paused", "stopping" or "stopped". */
const char *sandbox_state(const struct entry *sandbox);
/*
 * Of one that does not run. It has the words below if a shut-down was cut short. This may
 * read the record anew.
 */
const char *sandbox_stop_reason(struct entry *sandbox);

#define SANDBOX_WAS_KILLED ", and its guest killed, as it did not shut down in time"

/* Both wait for the keeper, if there is one, to end. The first lets the guest shut down. */
MUST_CHECK int sandbox_stop(struct entry *sandbox, struct error *err);
MUST_CHECK int sandbox_destroy(struct entry *sandbox, struct error *err);

/* Only takes its name away, and says so in its audit log. */
MUST_CHECK int sandbox_remove(struct entry *sandbox, struct error *err);

/* A transient sandbox ends with the `hutch run`, or the MCP server's worker, that made it. */
MUST_CHECK int sandbox_set_transient(struct entry *sandbox, bool is_transient, struct error *err);
/* Destroys those whose keepers were killed. */
void sandbox_sweep_transients(void);

/* Gives `to` the disk, the state and the memory of a snapshot. */
MUST_CHECK int sandbox_share_snapshot(const struct entry *snapshot, struct entry *to,
				      struct error *err);
void sandbox_drop_memory(struct entry *sandbox);
