#include "sandbox/keeper/keeper.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/vfs.h>

#include "base/fd.h"
#include "base/text.h"
#include "sandbox/audit/lifecycle.h"
#include "sandbox/command.h"
#include "sandbox/keeper/agent.h"
#include "sandbox/keeper/cgroup.h"
#include "sandbox/keeper/clients.h"
#include "sandbox/keeper/confinement.h"
#include "sandbox/keeper/explain.h"
#include "sandbox/keeper/publish.h"
#include "sandbox/keeper/service.h"
#include "sandbox/keeper/starter.h"
#include "sandbox/keeper/trace.h"
#include "sandbox/keeper/warm.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

/* A signal, so that it ends any wait that the guest could draw out. */
#define LIFETIME_SIGNAL SIGALRM

/* How long a guest gets to shut down: when it is asked to, and when its time is up. */
#define STOP_GRACE_MS 30000
#define LIFETIME_GRACE_MS 5000

/* What a monitor may use besides its guest's RAM: its own memory, KVM's, and the page cache. */
#define MONITOR_MEMORY_MIB 256
#define MONITOR_THREADS 32

struct ending {
	struct error reason;
	int exit_code; /* for the commands that it cuts short */
	bool is_guests_wish;
	uint64_t grace_ms;
};

int keeper_set_state(struct keeper *keeper, const char *state, struct error *err)
{
	json_t *record = keeper->sandbox->record;

	if (record_set(record, "state", json_string(state), err) < 0 ||
	    record_set(record, "monitor_pid", json_integer(keeper->machine.monitor.pid), err) < 0)
		return -1;
	return entry_write(keeper->sandbox, err);
}

void keeper_signals(sigset_t *signals)
{
	static const int handled[] = { KEEPER_STOP_SIGNAL, KEEPER_KILL_SIGNAL, LIFETIME_SIGNAL,
				       SIGHUP, SIGINT };

	sigemptyset(signals);
	ARRAY_FOR_EACH(signal, handled)
		sigaddset(signals, *signal);
}

static void take_signal(struct watch *watch, uint32_t events)
{
	struct signalfd_siginfo info;

	if (read(watch->fd, &info, sizeof(info)) > 0)
		container_of(watch, struct keeper, signals)->ending_signal = (int)info.ssi_signo;
}

static int watch_signals(struct keeper *keeper, struct error *err)
{
	sigset_t signals;

	sigemptyset(&keeper->interrupts);
	sigaddset(&keeper->interrupts, KEEPER_KILL_SIGNAL);
	sigaddset(&keeper->interrupts, LIFETIME_SIGNAL);
	keeper_signals(&signals);
	signal(SIGPIPE, SIG_IGN);

	AUTO_CLOSE int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);

	if (fd < 0 || watch_start(&keeper->signals, &keeper->loop, fd, EPOLLIN, take_signal) < 0)
		return error_errno(err, "cannot watch for signals");
	take_fd(&fd);
	return 0;
}

/*
 * Nobody who waits for the end of the caller's output, or to unmount its directory, waits for this.
 */
static int leave_caller(int kept_fd, int other_kept_fd, struct error *err)
{
	unsigned int low = (unsigned int)MIN(kept_fd, other_kept_fd);
	unsigned int high = (unsigned int)MAX(kept_fd, other_kept_fd);
	struct rlimit files;

	close_range(0, low - 1, 0);
	close_range(low + 1, high - 1, 0);
	close_range(high + 1, ~0U, 0);
	prctl(PR_SET_NAME, "hutch-keeper");
	/* Each command that is connected takes one. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	if (fd_reserve_standard() < 0 || setsid() < 0 || chdir("/") < 0)
		return error_errno(err, "cannot start a keeper");
	return 0;
}

static int tie_to_parent(pid_t parent, struct error *err)
{
	if (prctl(PR_SET_PDEATHSIG, KEEPER_KILL_SIGNAL) < 0 || getppid() != parent)
		return error_set(err, "hutch has ended");
	return 0;
}

/* The cgroup is recorded before it is made, so that no kill can leave one that nothing names. */
static int claim(struct keeper *keeper, const struct keeper_plan *plan, struct error *err)
{
	struct entry *sandbox = keeper->sandbox;
	char *cgroup = keeper->machine.cgroup;

	if (sandbox_take_keeper_lock(sandbox, err) < 0)
		return -1;

	int is_there = plan->name ? 1 : entry_is_published(sandbox, err);

	if (is_there < 0)
		return -1;
	if (!is_there)
		return error_set(err, "sandbox '%s' has been removed", sandbox->name);
	if (!plan->name && entry_read(sandbox, err) < 0)
		return -1;
	cgroup_remove(record_text(sandbox->record, "cgroup"));
	if (!cgroup_choose(cgroup))
		*cgroup = '\0';
	json_object_del(sandbox->record, "stop_reason");
	json_object_del(sandbox->record, "monitor_pid");
	if (sandbox_set_transient(sandbox, plan->is_transient, err) < 0 ||
	    record_set(sandbox->record, "cgroup", json_string(cgroup), err) < 0 ||
	    record_set(sandbox->record, "state", json_string("starting"), err) < 0 ||
	    clients_listen(keeper, err) < 0)
		return -1;
	return plan->name ? entry_publish(sandbox, plan->name, err) : entry_write(sandbox, err);
}

/*
 * Where files are memory, what a monitor has written stays charged to it for as long as they last.
 */
static bool store_may_be_in_memory(const struct keeper *keeper)
{
	struct statfs store;

	return fstatfs(keeper->sandbox->fd, &store) < 0 || store.f_type == TMPFS_MAGIC ||
	       store.f_type == RAMFS_MAGIC || store.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* While a live snapshot is written, each of the guest's pages may exist twice. */
static uint64_t memory_limit_mib(const struct keeper *keeper)
{
	uint64_t ram_mib = sandbox_number(keeper->sandbox, "memory_mib");
	uint64_t files_mib = store_may_be_in_memory(keeper) ?
				     ram_mib + sandbox_number(keeper->sandbox, "disk_mib") :
				     0;

	return 2 * ram_mib + files_mib + MONITOR_MEMORY_MIB;
}

static int make_cgroup(struct keeper *keeper, struct error *err)
{
	const struct cgroup_limits limits = {
		.cpus = sandbox_number(keeper->sandbox, "cpus"),
		.memory_bytes = memory_limit_mib(keeper) * MIB,
		.threads = 2 * sandbox_number(keeper->sandbox, "cpus") + MONITOR_THREADS,
	};
	char *cgroup = keeper->machine.cgroup;

	if (*cgroup && cgroup_create(cgroup, &limits))
		return 0;
	*cgroup = '\0';
	return cgroup_check_optional(err);
}

static void start_lifetime(uint64_t lifetime_ms)
{
	const struct itimerval timer = { .it_value = { (time_t)(lifetime_ms / 1000),
						       (suseconds_t)(lifetime_ms % 1000 * 1000) } };

	setitimer(ITIMER_REAL, &timer, NULL);
}

/* Its disk outlasts a state that is damaged, or that another host's processor has made. */
static int restore(struct machine *machine, struct error *err)
{
	if (machine_restore(machine, err) == 0)
		return 0;
	if (err->code != EINTR &&
	    record_text(json_object_get(machine->sandbox->record, "origin"), "snapshot"))
		text_append(err->message, sizeof(err->message),
			    "; --cold boots the snapshot's disk instead");
	return -1;
}

static int start(struct keeper *keeper, const struct keeper_plan *plan, struct error *err)
{
	static int (*const ways[])(struct machine * machine, struct error * err) = {
		[KEEPER_BOOT] = machine_boot,
		[KEEPER_RESTORE] = restore,
		[KEEPER_WARM] = warm_start,
	};

	if (audit_trail_open(&keeper->trail, keeper->sandbox, err) < 0)
		return -1;
	if (plan->name)
		audit_created(&keeper->trail.log, keeper->sandbox);
	if (make_cgroup(keeper, err) < 0 || starter_launch(&keeper->machine, err) < 0 ||
	    publish_open(keeper, err) < 0 || confinement_enter(&keeper->machine, err) < 0 ||
	    ways[plan->start](&keeper->machine, err) < 0 || services_start(keeper, err) < 0 ||
	    keeper_set_state(keeper, "running", err) < 0)
		return -1;
	audit_write(&keeper->trail.log, AUDIT_HOST, "started", json_object());
	start_lifetime(sandbox_number(keeper->sandbox, "timeout_ms"));
	return 0;
}

static void serve(struct keeper *keeper, struct ending *ending)
{
	struct error *reason = &ending->reason;

	while (!keeper->ending_signal && !monitor_has_ended(&keeper->machine.monitor)) {
		loop_run_once(&keeper->loop, -1);
		clients_hint_at_disk_fault(keeper);
	}

	if (keeper->ending_signal == LIFETIME_SIGNAL) {
		error_format(reason, ERROR_PLAIN, "the time limit of %g s (--timeout) is up",
			     (double)sandbox_number(keeper->sandbox, "timeout_ms") / 1000);
		audit_write(&keeper->trail.log, AUDIT_HOST, "limit",
			    json_pack("{s:s}", "limit", "lifetime"));
		ending->exit_code = EXIT_TIMED_OUT;
		ending->grace_ms = LIFETIME_GRACE_MS;
	} else if (keeper->ending_signal == KEEPER_KILL_SIGNAL) {
		error_format(reason, ERROR_PLAIN, "the sandbox was removed");
	} else if (keeper->ending_signal) {
		error_format(reason, ERROR_PLAIN, "the sandbox was stopped");
		ending->grace_ms = STOP_GRACE_MS;
	} else if (keeper->failure.message[0]) {
		*reason = keeper->failure;
	} else {
		ending->is_guests_wish = explain_end(&keeper->machine, reason);
	}
}

static void announce(struct keeper *keeper, const struct ending *ending)
{
	clients_announce(keeper,
			 json_pack("{s:s, s:o, s:i, s:b}", "event", "stopping", "reason",
				   record_any_text(ending->reason.message), "exit_code",
				   ending->exit_code, "is_guests_wish", ending->is_guests_wish));
}

static void shut_guest_down(struct keeper *keeper, struct ending *ending)
{
	struct machine *machine = &keeper->machine;
	struct error ignored;

	(void)!keeper_set_state(keeper, "stopping", &ignored);
	announce(keeper, ending);
	trace_wind_up(keeper);
	if ((keeper->is_paused && machine_set_paused(machine, false, &ignored) < 0) ||
	    !agent_shut_down(machine, ending->grace_ms))
		explain_stuck_shutdown(machine, &ending->reason);
}

static void clear_up(struct keeper *keeper, bool remove, const struct error *reason)
{
	struct entry *sandbox = keeper->sandbox;
	struct error ignored;

	services_stop(keeper);
	publish_close();
	machine_kill(&keeper->machine);
	starter_dismiss();
	json_object_del(sandbox->record, "cgroup");
	audit_stopped(&keeper->trail, reason->message, !sandbox->is_transient);
	if (remove && sandbox_remove(sandbox, &ignored) == 0)
		return;
	sandbox_drop_memory(sandbox);
	if (record_set(sandbox->record, "stop_reason", record_any_text(reason->message),
		       &ignored) == 0)
		(void)!keeper_set_state(keeper, "stopped", &ignored);
}

/*
 * The kernel takes longer to free a dead machine than all the rest, and `hutch run` need not wait.
 */
static void vanish(struct keeper *keeper, const struct ending *ending)
{
	struct machine *machine = &keeper->machine;
	struct error ignored;

	services_stop(keeper);
	publish_close();
	monitor_kill(&machine->monitor);
	audit_stopped(&keeper->trail, ending->reason.message, false);
	(void)!sandbox_remove(keeper->sandbox, &ignored);
	/* Or a prune that follows at once would take the log to be in use. */
	audit_close(&keeper->trail.log);
	entry_close(keeper->sandbox);
	announce(keeper, ending);
	machine_kill(machine);
	starter_dismiss();
}

/* Returns -1 if the sandbox did not start. */
static int keep(struct keeper *keeper, const struct keeper_plan *plan, int client_fd,
		struct error *err)
{
	struct ending ending = { .exit_code = EXIT_HUTCH_FAILED };
	json_auto_t *nothing = json_object();

	if (start(keeper, plan, err) < 0) {
		clients_stop_listening(keeper);
		clear_up(keeper, plan->name, err);
		return -1;
	}
	clients_reply(client_fd, 0, err, nothing, -1);
	clients_add(keeper, client_fd);
	serve(keeper, &ending);
	clients_stop_listening(keeper);
	if (plan->is_transient) {
		vanish(keeper, &ending);
	} else if (ending.grace_ms) {
		shut_guest_down(keeper, &ending);
		clear_up(keeper, false, &ending.reason);
	} else {
		clear_up(keeper, false, &ending.reason);
		announce(keeper, &ending);
	}
	return 0;
}

void keeper_main(struct entry *sandbox, const struct keeper_plan *plan, pid_t parent, int client_fd)
{
	static struct keeper keeper;
	struct error err;

	keeper.sandbox = sandbox;
	keeper.is_transient = plan->is_transient;
	if (leave_caller(sandbox->fd, client_fd, &err) < 0 ||
	    (plan->is_transient && tie_to_parent(parent, &err) < 0) ||
	    loop_init(&keeper.loop, &err) < 0 || watch_signals(&keeper, &err) < 0 ||
	    machine_init(&keeper.machine, sandbox, &keeper.loop, &keeper.interrupts, &err) < 0 ||
	    claim(&keeper, plan, &err) < 0 || keep(&keeper, plan, client_fd, &err) < 0)
		clients_reply(client_fd, -1, &err, NULL, -1);
	entry_close(sandbox);
	_exit(EXIT_SUCCESS);
}
