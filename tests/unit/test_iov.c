#include "base/iov.h"
#include "tests/unit/unit.h"

#define LENGTH 12

static char bytes[LENGTH];

/* Cuts `bytes` after each position whose bit is set, with an empty buffer at each cut. */
static struct iov_cursor cut_up(unsigned int cuts)
{
	static struct iovec vec[2 * LENGTH];
	size_t count = 0, start = 0;

	for (size_t end = 1; end <= LENGTH; end++) {
		if (end < LENGTH && !(cuts & BIT(end - 1)))
			continue;
		vec[count++] = (struct iovec){ bytes + start, 0 };
		vec[count++] = (struct iovec){ bytes + start, end - start };
		start = end;
	}
	return iov_cursor(vec, count);
}

TEST(test_iov_is_one_stream_however_it_is_cut)
{
	for (unsigned int cuts = 0; cuts < BIT(LENGTH - 1); cuts++) {
		struct iov_cursor writer = cut_up(cuts), reader = writer;
		char text[LENGTH + 1] = "";

		memset(bytes, 0, sizeof(bytes));
		ck_assert(iov_write(&writer, "hello", 5) && iov_write(&writer, ", world", 7));
		ck_assert(iov_read(&reader, text, 3) && iov_read(&reader, text + 3, 9));
		ck_assert_str_eq(text, "hello, world");
		ck_assert_uint_eq(reader.left + writer.left, 0);
	}
}

TEST(test_iov_moves_nothing_when_too_little_is_left)
{
	struct iov_cursor cursor = cut_up(0x11);
	char text[LENGTH + 1] = "untouched";

	ck_assert(!iov_write(&cursor, text, LENGTH + 1));
	ck_assert(!iov_read(&cursor, text, LENGTH + 1));
	ck_assert_str_eq(text, "untouched");
	ck_assert_int_eq(bytes[0], 0);
	ck_assert_uint_eq(cursor.left, LENGTH);
}

TEST(test_iov_take_splits_and_export_lists_only_the_part_taken)
{
	struct iov_cursor cursor = cut_up(BIT(3));
	struct iovec vec[4];

	iov_skip(&cursor, 2);
	ck_assert_uint_eq(iov_export(iov_take(&cursor, 5), vec, 4), 2);
	ck_assert(vec[0].iov_base == bytes + 2 && vec[0].iov_len == 2);
	ck_assert(vec[1].iov_base == bytes + 4 && vec[1].iov_len == 3);
	ck_assert_uint_eq(iov_take(&cursor, SIZE_MAX).left, 5);
	ck_assert_uint_eq(iov_export(cursor, vec, 4), 0);
	ck_assert_uint_eq(iov_export(cut_up(0x7ff), vec, 4), 4);
}
