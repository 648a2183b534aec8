/*
 * Usage: fuzz_NAME MUTANTS FILE...
 *
 * Takes libFuzzer's place in the test suite, which then needs no second compiler and no second
 * build. It runs each file, and then mutants of them that are the same every time. The input that
 * is being run is in the file "last-input".
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

#define CHANGES_MAX 4
#define RUN_MAX 32

static uint64_t state;

static size_t below(size_t limit)
{
	return unit_random(&state) % limit;
}

static void mutate(struct buf *input)
{
	static const uint8_t edges[] = { 0, 1, 0x7f, 0x80, 0xff };
	size_t at = below(input->length), from = below(input->length);
	size_t wanted = 1 + below(RUN_MAX), length = MIN(wanted, input->length - MAX(at, from));

	switch (below(8)) {
	case 0:
		memmove(input->data + at, input->data + from, length);
		break;
	case 1:
		input->length -= length;
		memmove(input->data + at, input->data + at + length, input->length - at);
		break;
	case 2:
	case 3:
		input->data[at] = edges[below(sizeof(edges))];
		break;
	default:
		input->data[at] ^= BIT(below(8));
	}
}

static void run(const struct buf *file, size_t changes)
{
	AUTO_BUF struct buf mutant = { 0 };

	buf_append(&mutant, file->data, file->length);
	while (changes-- && mutant.length)
		mutate(&mutant);

	struct input in = { mutant.data ?: file->data, mutant.length };
	AUTO_FREE void *copy = input_copy(in);

	input_to_file(in, "last-input");
	LLVMFuzzerTestOneInput(copy, in.left);
}

int main(int argc, char **argv)
{
	uint64_t mutants;

	if (argc < 3 || !text_to_u64(argv[1], UINT32_MAX, &mutants)) {
		fprintf(stderr, "Usage: %s MUTANTS FILE...\n", argv[0]);
		return EXIT_FAILURE;
	}

	size_t count = argc - 2;
	AUTO_FREE struct buf *files = calloc(count, sizeof(*files));

	for (size_t i = 0; i < count; i++)
		ck_assert_msg(file_read(AT_FDCWD, argv[2 + i], 16 * MIB, &files[i]) == 0, "%s: %s",
			      argv[2 + i], strerror(errno));
	LLVMFuzzerInitialize(&argc, &argv);
	for (size_t i = 0; i < count + mutants; i++)
		run(&files[i % count], i < count ? 0 : 1 + below(CHANGES_MAX));
	for (size_t i = 0; i < count; i++)
		buf_free(&files[i]);
	printf("%ju inputs\n", (uintmax_t)(count + mutants));
	return EXIT_SUCCESS;
}
