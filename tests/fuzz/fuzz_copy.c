/*
 * `hutch cp`, against an agent whose frames are the steps. Nothing may change outside its target.
 */
#include <sys/socket.h>
#include <sys/stat.h>

#include "sandbox/copy.h"
#include "tests/fuzz/canary.h"
#include "tests/fuzz/fuzz.h"

static void make_files(void)
{
	struct input contents = { (const uint8_t *)"old", 3 };

	ck_assert(!mkdir("outside", 0755) && !mkdir("to", 0755) && !mkdir("to/folder", 0755));
	input_to_file(contents, "outside/file");
	input_to_file(contents, "to/file");
	ck_assert(!symlink("../outside", "to/link") && !link("outside/file", "to/shared"));
	canary_watch(".", IN_CREATE | IN_DELETE | IN_MOVE);
	canary_watch("outside", CANARY_TOUCHED);
	canary_watch("outside/file", IN_MODIFY);
}

void fuzz_one(struct input in)
{
	static const char *const sources[] = { "/guest/.", "/guest/name" };
	static const char *const targets[] = { "to",	  "to/new",  "to/new/",	      "to/new/.",
					       "to/file", "to/link", "to/missing/new" };
	struct input step = next_step(&in);
	bool goes_in = take_u8(&step) == UINT8_MAX;
	const char *from = *take_choice(&step, sources), *to = *take_choice(&step, targets);
	struct copy_totals totals;
	int ends[2];

	make_files();
	ck_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	while (take_step(&in, &step))
		input_send_frame(step, ends[0]);
	shutdown(ends[0], SHUT_WR);
	if (goes_in ? copy_to_guest(ends[1], "to/file", from, NULL, &totals, &err) :
		      copy_from_guest(ends[1], from, to, &totals, &err))
		assert_printable(err.message);
	canary_check();
	close(ends[0]);
	close(ends[1]);
}
