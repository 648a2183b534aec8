#include "sandbox/sandbox.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/audit/lifecycle.h"
#include "sandbox/keeper/cgroup.h"
#include "sandbox/keeper/keeper.h"
#include "sandbox/layers.h"
#include "sandbox/record.h"

/*
 * The keeper has a record lock on it, since one can be looked at without taking it, and names its
 * holder. Its flock, which is independent of that, is the bar.
 */
#define LOCK_FILE "keeper.lock"
/* A file, as looking for one in each of many sandboxes is quicker than reading their records. */
#define TRANSIENT_FILE "transient"
#define FOR_EVER (-1)
#define KILL_PATIENCE_MS 10000

int sandbox_bar_keepers(const struct entry *sandbox, struct error *err)
{
	AUTO_CLOSE int fd =
		openat(sandbox->fd, LOCK_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);

	if (fd < 0 || flock(fd, LOCK_EX) < 0)
		return error_errno(err, "cannot lock %s", sandbox->path);
	return take_fd(&fd);
}

int sandbox_take_keeper_lock(struct entry *sandbox, struct error *err)
{
	AUTO_CLOSE int fd = sandbox_bar_keepers(sandbox, err);

	if (fd < 0)
		return -1;
	if (fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0) {
		if (errno == EAGAIN || errno == EACCES)
			errno = EBUSY;
		return error_errno(err, "cannot lock %s", sandbox->path);
	}
	flock(take_fd(&fd), LOCK_UN);
	return 0;
}

pid_t sandbox_keeper(const struct entry *sandbox)
{
	AUTO_CLOSE int fd = openat(sandbox->fd, LOCK_FILE, O_RDONLY | O_CLOEXEC);
	struct flock lock = { .l_type = F_RDLCK };

	if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0)
		return errno == ENOENT ? 0 : -1;
	if (lock.l_type == F_UNLCK)
		return 0;
	errno = EREMOTE;
	return lock.l_pid > 0 ? lock.l_pid : -1;
}

const char *sandbox_state(const struct entry *sandbox)
{
	if (!sandbox_keeper(sandbox))
		return "stopped";
	return record_text(sandbox->record, "state") ?: "starting";
}

const char *sandbox_stop_reason(struct entry *sandbox)
{
	struct error ignored;

	/* The keeper may have ended, and said why, since the record was read. */
	if (!record_text(sandbox->record, "stop_reason"))
		(void)!entry_read(sandbox, &ignored);
	return record_text(sandbox->record, "stop_reason") ?:
		       sandbox_keeper(sandbox)		   ? "it is starting or stopping" :
						 "its keeper was killed, or the host went down";
}

/* False if the process outlives the wait. One that has been stopped is woken for it. */
static bool signal_and_wait(int pidfd, int signal, int timeout_ms)
{
	pidfd_send_signal(pidfd, signal, NULL, 0);
	pidfd_send_signal(pidfd, SIGCONT, NULL, 0);
	return poll(&(struct pollfd){ pidfd, POLLIN }, 1, timeout_ms) > 0;
}

static int end_keeper(struct entry *sandbox, int signal, int patience_ms, struct error *err)
{
	pid_t pid = sandbox_keeper(sandbox);

	if (pid < 0 && errno == EREMOTE)
		return error_set(err, "sandbox '%s' was started in another PID namespace: go there",
				 sandbox->name);

	AUTO_CLOSE int pidfd = pid > 0 ? pidfd_open(pid, 0) : -1;
	/* Until it was opened, the id could have passed to another process. */
	pid_t holder = pidfd < 0 ? -1 : sandbox_keeper(sandbox);

	if (!pid || (holder < 0 ? errno == ESRCH : holder != pid))
		return 0;
	if (holder < 0)
		return error_errno(err, "cannot reach the keeper of sandbox '%s'", sandbox->name);
	if (!signal_and_wait(pidfd, signal, patience_ms))
		signal_and_wait(pidfd, SIGKILL, FOR_EVER);
	return 0;
}

int sandbox_stop(struct entry *sandbox, struct error *err)
{
	return end_keeper(sandbox, KEEPER_STOP_SIGNAL, FOR_EVER, err);
}

int sandbox_remove(struct entry *sandbox, struct error *err)
{
	int was_there = entry_is_published(sandbox, err);

	if (was_there < 0 || entry_remove(sandbox, err) < 0)
		return -1;
	if (was_there)
		audit_removed(sandbox);
	return 0;
}

int sandbox_destroy(struct entry *sandbox, struct error *err)
{
	struct error ignored;
	/* Where the bar cannot be made, neither can a keeper's lock. */
	AUTO_CLOSE int bar_fd = sandbox_bar_keepers(sandbox, &ignored);

	if (end_keeper(sandbox, KEEPER_KILL_SIGNAL, KILL_PATIENCE_MS, err) < 0)
		return -1;
	if (entry_read(sandbox, &ignored) == 0) {
		(void)!layers_wait_for_writer(sandbox, &ignored);
		cgroup_remove(record_text(sandbox->record, "cgroup"));
	}
	return sandbox_remove(sandbox, err);
}

int sandbox_set_transient(struct entry *sandbox, bool is_transient, struct error *err)
{
	sandbox->is_transient = is_transient;
	if (is_transient)
		return entry_create_file(sandbox, TRANSIENT_FILE, err);
	if (unlinkat(sandbox->fd, TRANSIENT_FILE, 0) < 0 && errno != ENOENT)
		return error_errno(err, "cannot change %s", sandbox->path);
	return 0;
}

static void destroy_if_abandoned(const char *name)
{
	AUTO_ENTRY struct entry sandbox = { 0 };
	struct error ignored;

	if (entry_find(&sandbox, ENTRY_SANDBOX, name, &ignored) == 0 && !sandbox_keeper(&sandbox) &&
	    faccessat(sandbox.fd, TRANSIENT_FILE, F_OK, 0) == 0)
		(void)!sandbox_destroy(&sandbox, &ignored);
}

void sandbox_sweep_transients(void)
{
	AUTO_NAMES struct store_names names = { 0 };
	struct error ignored;

	if (store_list(ENTRY_SANDBOX, &names, &ignored) < 0)
		return;
	for (size_t i = 0; i < names.count; i++)
		if (store_has_file(ENTRY_SANDBOX, store_name(&names, i), TRANSIENT_FILE))
			destroy_if_abandoned(store_name(&names, i));
}

int sandbox_share_snapshot(const struct entry *snapshot, struct entry *to, struct error *err)
{
	struct layers layers;

	if (layers_list(snapshot, &layers, err) < 0 ||
	    layers_share(snapshot, &layers, layers.count, to, err) < 0 ||
	    entry_share(snapshot, STATE_FILE, to, err) < 0)
		return -1;
	return entry_share(snapshot, MEMORY_FILE, to, err);
}

void sandbox_drop_memory(struct entry *sandbox)
{
	unlinkat(sandbox->fd, STATE_FILE, 0);
	unlinkat(sandbox->fd, MEMORY_FILE, 0);
}
