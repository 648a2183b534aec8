#include <linux/audit.h>

#include "guest/trace/exec_events.h"
#include "tests/unit/unit.h"

static struct exec_events events;

static struct exec_event *add(unsigned int type, unsigned int serial, const char *fields)
{
	AUTO_BUF struct buf record = { 0 };

	buf_printf(&record, "audit(1700000000.123:%u): %s", serial, fields);
	return exec_events_add(&events, type, (char *)record.data);
}

#define assert_holds(buffer, bytes)                                        \
	do {                                                               \
		ck_assert_uint_eq((buffer).length, sizeof(bytes) - 1);     \
		ck_assert_mem_eq((buffer).data, bytes, sizeof(bytes) - 1); \
	} while (0)

TEST(test_records_of_two_processes_may_be_interleaved_and_an_argument_in_pieces)
{
	ck_assert(
		!add(AUDIT_SYSCALL, 1, "a0=7f ppid=4 pid=5 uid=1 euid=6 exe=2F612062 key=(null)"));
	ck_assert(!add(AUDIT_SYSCALL, 2, "ppid=7 pid=8 euid=0 exe=\"/bin/pid=9\""));
	ck_assert(!add(AUDIT_EXECVE, 1, "argc=4 a0=\"a=b\" a1_len=8 a1[0]=FF0A"));
	ck_assert(!add(AUDIT_EXECVE, 2, "argc=1 a0=\"other\""));
	ck_assert(!add(AUDIT_EXECVE, 1, " a1[1]=2022 a2=\"\" a3_len=1 a3[0]=\"z\""));

	struct exec_event *first = add(AUDIT_CWD, 1, "cwd=\"/tmp\"");
	struct exec_event *second = add(AUDIT_CWD, 2, "cwd=\"/\"");

	ck_assert(first->pid == 5 && first->parent == 4 && first->uid == 6 && second->pid == 8);
	assert_holds(first->program, "/a b");
	assert_holds(first->directory, "/tmp");
	assert_holds(first->arguments, "\0a=b\0\xff\n \"\0\0z");
	assert_holds(second->arguments, "\0other");
}

TEST(test_event_that_lacks_a_record_is_not_passed_off_as_whole)
{
	ck_assert(!add(AUDIT_EXECVE, 1, "argc=1 a0=\"no-start\""));
	ck_assert(!add(AUDIT_CWD, 1, "cwd=\"/\""));
	ck_assert(!add(AUDIT_SYSCALL, 2, "pid=5"));
	ck_assert(!add(AUDIT_EXECVE, 2, "argc=2 a0=\"no-second\""));
	ck_assert(!add(AUDIT_CWD, 2, "cwd=\"/\""));
	ck_assert(!add(AUDIT_SYSCALL, 3, "pid=5"));
	ck_assert(!add(AUDIT_EXECVE, 3, "argc=1 a0_len=6 a0[0]=41"));
	ck_assert(!add(AUDIT_EXECVE, 3, " a0[2]=43"));
	ck_assert(!add(AUDIT_CWD, 3, "cwd=\"/\""));
}

TEST(test_events_that_never_end_leave_room_for_new_ones)
{
	unsigned int serial = 1;

	while (serial <= 3 * EXEC_EVENTS_MAX)
		ck_assert(!add(AUDIT_SYSCALL, serial++, "pid=5"));
	ck_assert(!add(AUDIT_EXECVE, serial - 1, "argc=1 a0=\"last\""));
	ck_assert(add(AUDIT_CWD, serial - 1, "cwd=\"/\""));
}
