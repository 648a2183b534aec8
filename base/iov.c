#include "base/iov.h"

#include <string.h>

struct iov_cursor iov_cursor(const struct iovec *vec, size_t count)
{
	struct iov_cursor cursor = { .vec = vec };

	for (size_t i = 0; i < count; i++)
		cursor.left += vec[i].iov_len;
	return cursor;
}

/* Moves past the next contiguous bytes, at least 1 and at most `limit`. Some must be left. */
static struct iovec next_run(struct iov_cursor *cursor, size_t limit)
{
	while (cursor->offset == cursor->vec->iov_len) {
		cursor->vec++;
		cursor->offset = 0;
	}

	struct iovec run = {
		.iov_base = (char *)cursor->vec->iov_base + cursor->offset,
		.iov_len = MIN(cursor->vec->iov_len - cursor->offset, limit),
	};

	cursor->offset += run.iov_len;
	cursor->left -= run.iov_len;
	return run;
}

bool iov_read(struct iov_cursor *cursor, void *data, size_t length)
{
	if (length > cursor->left)
		return false;
	for (size_t done = 0; done < length;) {
		struct iovec run = next_run(cursor, length - done);

		memcpy((char *)data + done, run.iov_base, run.iov_len);
		done += run.iov_len;
	}
	return true;
}

bool iov_write(struct iov_cursor *cursor, const void *data, size_t length)
{
	if (length > cursor->left)
		return false;
	for (size_t done = 0; done < length;) {
		struct iovec run = next_run(cursor, length - done);

		memcpy(run.iov_base, (const char *)data + done, run.iov_len);
		done += run.iov_len;
	}
	return true;
}

void iov_skip(struct iov_cursor *cursor, size_t length)
{
	length = MIN(length, cursor->left);
	while (length)
		length -= next_run(cursor, length).iov_len;
}

struct iov_cursor iov_take(struct iov_cursor *cursor, size_t length)
{
	struct iov_cursor taken = *cursor;

	taken.left = MIN(length, cursor->left);
	iov_skip(cursor, length);
	return taken;
}

size_t iov_export(struct iov_cursor cursor, struct iovec *vec, size_t capacity)
{
	size_t count = 0;

	while (cursor.left && count < capacity)
		vec[count++] = next_run(&cursor, cursor.left);
	return count;
}
