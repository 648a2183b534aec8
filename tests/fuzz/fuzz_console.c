/* What a guest prints on its serial port. Each step is one read of the keeper's. */
#include "sandbox/keeper/console.h"
#include "tests/fuzz/fuzz.h"

void fuzz_one(struct input in)
{
	struct console in_reads = { 0 }, in_bytes = { 0 };

	for (struct input step; take_step(&in, &step);) {
		AUTO_FREE char *data = input_copy(step);

		console_add(&in_reads, data, step.left);
		for (size_t i = 0; i < step.left; i++)
			console_add(&in_bytes, data + i, 1);
	}
	assert_printable(in_reads.panic);
	assert_printable(in_reads.complaint);
	assert_printable(in_reads.last_line);
	ck_assert_str_eq(in_reads.panic, in_bytes.panic);
	ck_assert_str_eq(in_reads.complaint, in_bytes.complaint);
	ck_assert_str_eq(in_reads.last_line, in_bytes.last_line);
	ck_assert(in_reads.disk_fault == in_bytes.disk_fault);
}
