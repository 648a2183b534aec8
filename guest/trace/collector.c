#include "guest/trace/collector.h"

#include <string.h>
#include <sys/socket.h>

#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>

#include "guest/trace/sources.h"

#define BATCH_MS 100
#define RECKONING_MS 2000
/* So that a storm of processes leaves the agent time for its other work. */
#define BATCH_MESSAGES_MAX 8192
/* An audit record has two paths at most, in hex. */
#define MESSAGE_MAX (32 * KIB)
#define KTHREADD_PID 2

static struct {
	struct nlmsghdr header;
	char payload[MESSAGE_MAX];
} message;

/* False when there is no more. A message from anyone but the kernel has the type NLMSG_NOOP. */
static bool receive(int fd)
{
	struct sockaddr_nl sender = { 0 };
	ssize_t length = recvfrom(fd, &message, sizeof(message) - 1, 0, (struct sockaddr *)&sender,
				  &(socklen_t){ sizeof(sender) });

	if (length < (ssize_t)sizeof(message.header) || sender.nl_pid)
		message.header.nlmsg_type = NLMSG_NOOP;
	else
		((char *)&message)[length] = '\0';
	return length >= 0 || errno == ENOBUFS;
}

static struct fork_event *fork_at(struct collector *collector, uint64_t index)
{
	return &collector->forks[index % COLLECTOR_FORKS_MAX];
}

/* Returns the index that follows that of the fork of `pid`, or 0 if that is forgotten. */
static uint64_t find_fork(struct collector *collector, uint32_t pid)
{
	uint64_t oldest = collector->forks_seen - MIN(collector->forks_seen, COLLECTOR_FORKS_MAX);

	for (uint64_t end = collector->forks_seen; end > oldest; end--)
		if (fork_at(collector, end - 1)->pid == pid)
			return end;
	return 0;
}

static void tell_forks(struct collector *collector, uint64_t end)
{
	while (collector->forks_told < end) {
		const struct fork_event *fork = fork_at(collector, collector->forks_told++);

		if (!fork->has_executed)
			collector->handlers->forked(fork);
	}
}

static void take_fork(struct collector *collector, const struct fork_proc_event *fork)
{
	bool is_thread = fork->child_pid != fork->child_tgid;

	if (is_thread || fork->parent_tgid == KTHREADD_PID)
		return;
	if (collector->forks_seen - collector->forks_told == COLLECTOR_FORKS_MAX)
		tell_forks(collector, collector->forks_told + 1);
	*fork_at(collector, collector->forks_seen++) =
		(struct fork_event){ (uint32_t)fork->child_tgid, (uint32_t)fork->parent_tgid };
}

static void take_name(struct collector *collector, const struct comm_proc_event *comm)
{
	uint64_t end = find_fork(collector, (uint32_t)comm->process_pid);

	if (!end)
		return;

	struct fork_event *fork = fork_at(collector, end - 1);
	bool was_told_nameless = end <= collector->forks_told && !*fork->name;

	memcpy(fork->name, comm->comm, sizeof(fork->name));
	if (was_told_nameless && !fork->has_executed)
		collector->handlers->forked(fork);
}

static void take_exec(struct collector *collector, const struct exec_proc_event *exec)
{
	uint64_t end = find_fork(collector, (uint32_t)exec->process_tgid);

	collector->execs_seen++;
	if (end)
		fork_at(collector, end - 1)->has_executed = true;
}

static void take_connector_message(struct collector *collector)
{
	struct proc_event event;

	memcpy(&event, message.payload + sizeof(struct cn_msg), sizeof(event));
	if (event.what == PROC_EVENT_FORK)
		take_fork(collector, &event.event_data.fork);
	else if (event.what == PROC_EVENT_COMM)
		take_name(collector, &event.event_data.comm);
	else if (event.what == PROC_EVENT_EXEC)
		take_exec(collector, &event.event_data.exec);
}

static void take_audit_message(struct collector *collector)
{
	struct exec_event *event =
		exec_events_add(&collector->events, message.header.nlmsg_type, message.payload);

	if (!event)
		return;

	uint64_t end = find_fork(collector, event->pid);

	/* The record has the parent of the moment, which for an orphan is init. */
	if (end) {
		event->parent = fork_at(collector, end - 1)->parent;
		fork_at(collector, end - 1)->has_executed = true;
	}
	tell_forks(collector, end);
	collector->execs_told++;
	collector->handlers->executed(event);
	exec_event_free(event);
}

/* False if more may be waiting. */
static bool drain(struct collector *collector, int fd, void (*take)(struct collector *collector))
{
	for (int count = 0; count < BATCH_MESSAGES_MAX; count++) {
		if (!receive(fd))
			return true;
		if (message.header.nlmsg_type != NLMSG_NOOP)
			take(collector);
	}
	return false;
}

static void write_off(struct collector *collector, uint64_t execs)
{
	uint32_t drops = sources_count_drops(collector->connector.fd);
	uint64_t missing = execs - MIN(execs, collector->execs_told);

	if (missing || drops != collector->drops)
		collector->handlers->lost((uint32_t)missing + drops - collector->drops);
	collector->drops = drops;
	collector->execs_told += missing;
}

static void reckon(struct timer *timer)
{
	struct collector *collector = container_of(timer, struct collector, reckoning);
	uint64_t due = collector->execs_due;

	collector_catch_up(collector);
	write_off(collector, due);
	/* A record whose own event was dropped must not make up for one that goes missing later. */
	if (collector->execs_seen == due)
		collector->execs_told = due;
	collector->handlers->batch_ended();
}

bool collector_catch_up(struct collector *collector)
{
	uint64_t before = collector->execs_seen + collector->forks_seen;
	bool is_drained = drain(collector, collector->connector.fd, take_connector_message);

	drain(collector, collector->audit.fd, take_audit_message);
	tell_forks(collector, collector->forks_seen);

	bool is_whole = is_drained && collector->execs_told >= collector->execs_seen;
	bool was_busy = collector->execs_seen + collector->forks_seen != before;

	if (!collector->reckoning.loop && (was_busy || !is_whole)) {
		collector->execs_due = collector->execs_seen;
		timer_start(&collector->reckoning, collector->audit.loop, RECKONING_MS, reckon);
	}
	return is_whole;
}

void collector_give_up(struct collector *collector)
{
	write_off(collector, collector->execs_seen);
}

static void set_watching(struct collector *collector, uint32_t events)
{
	watch_set(&collector->audit, events);
	watch_set(&collector->connector, events);
}

static void end_batch(struct timer *timer)
{
	struct collector *collector = container_of(timer, struct collector, batch);

	collector_catch_up(collector);
	collector->handlers->batch_ended();
	set_watching(collector, EPOLLIN);
}

static void begin_batch(struct collector *collector)
{
	set_watching(collector, 0);
	timer_start(&collector->batch, collector->audit.loop, BATCH_MS, end_batch);
}

static void audit_ready(struct watch *watch, uint32_t events)
{
	begin_batch(container_of(watch, struct collector, audit));
}

static void connector_ready(struct watch *watch, uint32_t events)
{
	begin_batch(container_of(watch, struct collector, connector));
}

void collector_hold(struct collector *collector)
{
	timer_stop(&collector->batch);
	timer_stop(&collector->reckoning);
	set_watching(collector, 0);
}

static void close_sources(struct collector *collector, int audit_fd, int connector_fd)
{
	collector_hold(collector);
	watch_stop(&collector->audit);
	watch_stop(&collector->connector);
	sources_close_audit(&audit_fd);
	sources_close_connector(&connector_fd);
	ARRAY_FOR_EACH(event, collector->events.slots)
		exec_event_free(event);
	memset(collector, 0, sizeof(*collector));
}

int collector_start(struct collector *collector, struct loop *loop,
		    const struct collector_handlers *handlers, struct error *err)
{
	if (collector->handlers) {
		set_watching(collector, EPOLLIN);
		return 0;
	}

	int audit_fd = sources_open_audit(err);
	int connector_fd = audit_fd < 0 ? -1 : sources_open_connector(err);

	collector->handlers = handlers;
	if (connector_fd >= 0 &&
	    watch_start(&collector->audit, loop, audit_fd, EPOLLIN, audit_ready) == 0 &&
	    watch_start(&collector->connector, loop, connector_fd, EPOLLIN, connector_ready) == 0)
		return 0;
	if (connector_fd >= 0)
		error_format(err, ERROR_WITH_ERRNO, "cannot watch for processes");
	close_sources(collector, audit_fd, connector_fd);
	return -1;
}

void collector_stop(struct collector *collector)
{
	if (collector->handlers)
		close_sources(collector, collector->audit.fd, collector->connector.fd);
}
