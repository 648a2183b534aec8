#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/staged_file.h"
#include "tests/unit/unit.h"

static struct staged_file file, rival;

static void put(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	ck_assert_int_eq(fd_write_all(fd, text, strlen(text)), 0);
}

static void assert_holds(const char *path, const char *text)
{
	AUTO_BUF struct buf contents = { 0 };

	ck_assert_int_eq(file_read(AT_FDCWD, path, KIB, &contents), 0);
	ck_assert_str_eq((char *)contents.data, text);
}

static void stage(const char *path, const char *text)
{
	assert_ok(staged_open(&file, path, &err));
	ck_assert_int_eq(fd_write_all(file.fd, text, strlen(text)), 0);
}

static const char *const old_contents[] = { "old", "" };

TEST_EACH(test_staged_file_that_is_not_committed_changes_nothing, ARRAY_SIZE(old_contents))
{
	put("a", old_contents[_i]);
	stage("a", "new");
	assert_refused(staged_open(&rival, "a", &err), "being written already");
	staged_close(&file);
	assert_holds("a", old_contents[_i]);
	ck_assert_int_ne(access("a.partial", F_OK), 0);
}

TEST(test_staged_file_leaves_other_names_of_the_old_and_of_a_stale_file_alone)
{
	put("a", "old");
	put("a.partial", "stale");
	ck_assert(link("a", "old") == 0 && link("a.partial", "stale") == 0);
	stage("a", "new");
	assert_ok(staged_commit(&file, &err));
	staged_close(&file);
	assert_holds("a", "new");
	assert_holds("old", "old");
	assert_holds("stale", "stale");
}

TEST(test_staged_file_follows_links_from_their_own_folders_but_not_for_ever)
{
	ck_assert(mkdir("d", 0700) == 0 && symlink("d/b", "a") == 0 && symlink("c", "d/b") == 0);
	stage("a", "new");
	assert_ok(staged_commit(&file, &err));
	assert_holds("d/c", "new");

	ck_assert_int_eq(symlink("loop", "loop"), 0);
	assert_refused(staged_open(&file, "loop", &err), "Too many levels");
}
