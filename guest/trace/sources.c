#include "guest/trace/sources.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include <linux/audit.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#include "base/cleanup.h"

/* Room for a thousand execs. The kernel doubles it, and uses it only while messages wait. */
#define RECEIVE_BUFFER (4 * MIB)
#define BACKLOG_RECORDS 4096

static int open_netlink(int protocol, uint32_t groups)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ RECEIVE_BUFFER }, sizeof(int)) < 0)
		return -1;
	return take_fd(&fd);
}

static int send_message(int fd, uint16_t type, const void *payload, size_t length)
{
	struct nlmsghdr header = { NLMSG_LENGTH(length), type, NLM_F_REQUEST };
	struct iovec parts[] = { { &header, sizeof(header) }, { (void *)payload, length } };

	return sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, 0) < 0 ? -1 : 0;
}

/* The kernel acts during the send, so by then any refusal is waiting. */
static int tell_audit(int fd, uint16_t type, const void *payload, size_t length)
{
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} reply;

	if (send_message(fd, type, payload, length) < 0)
		return -1;
	while (recv(fd, &reply, sizeof(reply), 0) > 0) {
		if (reply.header.nlmsg_type == NLMSG_ERROR && reply.body.error < 0) {
			errno = -reply.body.error;
			return -1;
		}
	}
	return 0;
}

static void add_field(struct audit_rule_data *rule, uint32_t field, uint32_t test, uint32_t value)
{
	rule->fields[rule->field_count] = field;
	rule->fieldflags[rule->field_count] = test;
	rule->values[rule->field_count++] = value;
}

static int change_rules(int fd, uint16_t change)
{
	static const int calls[] = { SYS_execve, SYS_execveat };
	static const uint32_t wanted[] = { AUDIT_SYSCALL, AUDIT_EXECVE, AUDIT_CWD };
	struct audit_rule_data execs = { .flags = AUDIT_FILTER_EXIT, .action = AUDIT_ALWAYS };
	struct audit_rule_data others = { .flags = AUDIT_FILTER_EXCLUDE, .action = AUDIT_NEVER };

	ARRAY_FOR_EACH(call, calls)
		execs.mask[AUDIT_WORD(*call)] |= 1U << *call % 32;
	add_field(&execs, AUDIT_SUCCESS, AUDIT_EQUAL, true);
	ARRAY_FOR_EACH(type, wanted)
		add_field(&others, AUDIT_MSGTYPE, AUDIT_NOT_EQUAL, *type);
	if (tell_audit(fd, change, &others, sizeof(others)) < 0 && errno != EEXIST)
		return -1;
	return tell_audit(fd, change, &execs, sizeof(execs)) < 0 && errno != EEXIST ? -1 : 0;
}

int sources_open_audit(struct error *err)
{
	const struct audit_status on = {
		.mask = AUDIT_STATUS_ENABLED | AUDIT_STATUS_FAILURE | AUDIT_STATUS_PID |
			AUDIT_STATUS_BACKLOG_LIMIT | AUDIT_STATUS_BACKLOG_WAIT_TIME,
		.enabled = true,
		.failure = AUDIT_FAIL_SILENT,
		.pid = (uint32_t)getpid(),
		.backlog_limit = BACKLOG_RECORDS,
		.backlog_wait_time = 0,
	};
	AUTO_CLOSE int fd = open_netlink(NETLINK_AUDIT, 0);

	if (fd < 0 || change_rules(fd, AUDIT_ADD_RULE) < 0 ||
	    tell_audit(fd, AUDIT_SET, &on, sizeof(on)) < 0)
		return error_errno(err, "cannot use the kernel's auditing");
	return take_fd(&fd);
}

void sources_close_audit(int *fd)
{
	const struct audit_status off = { .mask = AUDIT_STATUS_ENABLED | AUDIT_STATUS_PID };

	tell_audit(*fd, AUDIT_SET, &off, sizeof(off));
	change_rules(*fd, AUDIT_DEL_RULE);
	close_fd(fd);
}

/* The payload is Linux 6.6's struct proc_input. */
static int tell_connector(int fd, enum proc_cn_mcast_op operation)
{
	const struct {
		struct cb_id id;
		uint32_t sequence, acknowledgement;
		uint16_t length, flags;
		uint32_t operation, events;
	} message = { .id = { CN_IDX_PROC, CN_VAL_PROC },
		      .length = 2 * sizeof(uint32_t),
		      .operation = operation,
		      .events = PROC_EVENT_FORK | PROC_EVENT_EXEC | PROC_EVENT_COMM };

	return send_message(fd, NLMSG_DONE, &message, sizeof(message));
}

int sources_open_connector(struct error *err)
{
	AUTO_CLOSE int fd = open_netlink(NETLINK_CONNECTOR, CN_IDX_PROC);

	if (fd < 0 || tell_connector(fd, PROC_CN_MCAST_LISTEN) < 0)
		return error_errno(err, "cannot use the kernel's process connector");
	return take_fd(&fd);
}

void sources_close_connector(int *fd)
{
	tell_connector(*fd, PROC_CN_MCAST_IGNORE);
	close_fd(fd);
}

uint32_t sources_count_drops(int fd)
{
	uint32_t figures[SK_MEMINFO_VARS] = { 0 };

	getsockopt(fd, SOL_SOCKET, SO_MEMINFO, figures, &(socklen_t){ sizeof(figures) });
	return figures[SK_MEMINFO_DROPS];
}
