#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/unix_socket.h"
#include "sandbox/jail.h"
#include "tests/unit/unit.h"

static char parent[] = "/tmp/hutch-test-XXXXXX";

static void enter_parent(void)
{
	ck_assert(mkdtemp(parent) && chdir(parent) == 0);
}

/* This fails unless nothing is left in it. */
static void remove_parent(void)
{
	ck_assert_int_eq(rmdir(parent), 0);
}

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

TEST(test_jail_is_swept_once_its_owner_is_gone_and_not_before)
{
	struct jail live, abandoned, next;

	enter_parent();
	ck_assert_int_eq(mkdir("not-a-jail", 0700), 0);
	assert_ok(jail_create(&live, parent, &err));
	assert_ok(jail_create(&abandoned, parent, &err));
	ck_assert_int_eq(mkdirat(abandoned.lock_fd, "litter", 0700), 0);
	close(abandoned.lock_fd);

	assert_ok(jail_create(&next, parent, &err));
	ck_assert(exists(live.path) && !exists(abandoned.path));
	jail_remove(&live);
	jail_remove(&next);
	ck_assert_int_eq(rmdir("not-a-jail"), 0);
	remove_parent();
}

TEST(test_jail_never_follows_a_link_that_its_monitor_planted)
{
	struct jail jail;

	enter_parent();
	assert_ok(jail_create(&jail, parent, &err));

	AUTO_CLOSE int outside = unix_listen("outside");
	AUTO_CLOSE int direct = jail_connect(AT_FDCWD, "outside");

	ck_assert(outside >= 0 && direct >= 0);
	ck_assert_int_eq(symlinkat("../outside", jail.lock_fd, "socket"), 0);
	ck_assert_int_eq(symlinkat("..", jail.lock_fd, "directory"), 0);
	ck_assert_int_lt(jail_connect(jail.lock_fd, "socket"), 0);

	jail_remove(&jail);
	ck_assert_int_eq(unlink("outside"), 0);
	remove_parent();
}
