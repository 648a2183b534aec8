#include "tests/unit/unit.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TIMEOUT_S 120

struct error err;

static TCase *tests;
static char folder[] = "/tmp/hutch-unit-XXXXXX";

void unit_register(const TTest *test, int count)
{
	if (!tests)
		tests = tcase_create(program_invocation_short_name);
	tcase_add_loop_test(tests, test, 0, count);
}

/* Each test starts in an empty folder, so it names its files and sockets by relative paths. */
static void enter_empty_folder(void)
{
	char name[] = "XXXXXX";

	if (chdir(folder) < 0 || !mkdtemp(name) || chdir(name) < 0)
		ck_abort_msg("cannot make a folder in %s", folder);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *where)
{
	return remove(path);
}

int main(void)
{
	Suite *suite = suite_create(program_invocation_short_name);
	SRunner *runner = srunner_create(suite);

	if (!mkdtemp(folder)) {
		perror(folder);
		return EXIT_FAILURE;
	}
	tcase_set_timeout(tests, TIMEOUT_S);
	tcase_add_checked_fixture(tests, enter_empty_folder, NULL);
	suite_add_tcase(suite, tests);
	srunner_run_all(runner, CK_ENV);

	int failed = srunner_ntests_failed(runner);

	srunner_free(runner);
	nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
