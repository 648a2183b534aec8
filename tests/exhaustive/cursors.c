/*
 * The iovec cursor. For each list, every operation is tried on every cursor that an operation has
 * produced, until no new one appears. That covers sequences of any length.
 */
#include <stdlib.h>
#include <string.h>

#include "base/iov.h"
#include "tests/exhaustive/exhaustive.h"

#define BUFFERS_MAX 4
#define LENGTH_MAX 3
#define BYTES_MAX (BUFFERS_MAX * LENGTH_MAX)
#define NEW_BYTE 0x80

/* The model is a flat array of the bytes' addresses, and a cursor is a slice of it. */
struct slice {
	size_t start;
	size_t end;
};

struct list {
	const struct iovec *vec;
	size_t count;
	uint8_t *bytes[BYTES_MAX];
	size_t buffer_of[BYTES_MAX];
	size_t length;
	uint8_t *data[BYTES_MAX + 1];	     /* room for N bytes */
	struct iovec *runs[BUFFERS_MAX + 2]; /* room for N entries */
	bool seen[BUFFERS_MAX + 1][LENGTH_MAX + 1][BYTES_MAX + 1];
};

static void explore(struct list *list, struct iov_cursor cursor, struct slice slice);

static void try_read(struct list *list, struct iov_cursor cursor, struct slice slice, size_t length)
{
	bool fits = length <= slice.end - slice.start;
	size_t moved = fits ? length : 0;
	uint8_t *data = list->data[moved];

	memset(data, NEW_BYTE, moved);
	expect(iov_read(&cursor, data, length) == fits);
	for (size_t i = 0; i < moved; i++)
		expect(data[i] == slice.start + i);
	explore(list, cursor, (struct slice){ slice.start + moved, slice.end });
}

static void try_write(struct list *list, struct iov_cursor cursor, struct slice slice,
		      size_t length)
{
	bool fits = length <= slice.end - slice.start;
	size_t moved = fits ? length : 0;
	uint8_t *data = list->data[moved];

	for (size_t i = 0; i < moved; i++)
		data[i] = (uint8_t)(NEW_BYTE + slice.start + i);
	expect(iov_write(&cursor, data, length) == fits);
	for (size_t i = 0; i < list->length; i++) {
		bool is_new = slice.start <= i && i < slice.start + moved;

		expect(*list->bytes[i] == i + (is_new ? NEW_BYTE : 0));
		*list->bytes[i] = (uint8_t)i;
	}
	explore(list, cursor, (struct slice){ slice.start + moved, slice.end });
}

static void try_skip_and_take(struct list *list, struct iov_cursor cursor, struct slice slice,
			      size_t length)
{
	size_t middle = (size_t)MIN((wide)slice.start + length, slice.end);
	struct iov_cursor skipped = cursor, taken = iov_take(&cursor, length);

	iov_skip(&skipped, length);
	explore(list, skipped, (struct slice){ middle, slice.end });
	explore(list, cursor, (struct slice){ middle, slice.end });
	explore(list, taken, (struct slice){ slice.start, middle });
}

static void try_export(struct list *list, struct iov_cursor cursor, struct slice slice,
		       size_t capacity)
{
	struct iovec *runs = list->runs[capacity];
	size_t count = iov_export(cursor, runs, capacity), wanted = 0;

	for (size_t at = slice.start; at < slice.end && wanted < capacity; wanted++) {
		size_t first = at;

		while (at < slice.end && list->buffer_of[at] == list->buffer_of[first])
			at++;
		expect(wanted < count && runs[wanted].iov_base == list->bytes[first]);
		expect(runs[wanted].iov_len == at - first);
	}
	expect(count == wanted);
}

static void try_length(struct list *list, struct iov_cursor cursor, struct slice slice,
		       size_t length)
{
	cases += 4;
	try_read(list, cursor, slice, length);
	try_write(list, cursor, slice, length);
	try_skip_and_take(list, cursor, slice, length);
}

static void explore(struct list *list, struct iov_cursor cursor, struct slice slice)
{
	size_t index = (size_t)(cursor.vec - list->vec), position = cursor.offset;

	expect(index <= list->count && cursor.offset <= LENGTH_MAX);
	for (size_t i = 0; i < index; i++)
		position += list->vec[i].iov_len;
	expect(position == slice.start && cursor.left == slice.end - slice.start);
	if (list->seen[index][cursor.offset][cursor.left])
		return;
	list->seen[index][cursor.offset][cursor.left] = true;

	for (size_t capacity = 0; capacity < ARRAY_SIZE(list->runs); capacity++, cases++)
		try_export(list, cursor, slice, capacity);
	for (size_t length = 0; length <= cursor.left + 1; length++)
		try_length(list, cursor, slice, length);
	try_length(list, cursor, slice, BIT(32));
	try_length(list, cursor, slice, SIZE_MAX);
}

/* The digits of `lengths`, in base LENGTH_MAX + 1, are the lengths of the buffers. */
static void try_list(size_t count, size_t lengths)
{
	struct iovec *vec = allocate(count * sizeof(*vec));
	struct list list = { .vec = vec, .count = count };

	for (size_t i = 0; i < count; i++, lengths /= LENGTH_MAX + 1) {
		vec[i].iov_len = lengths % (LENGTH_MAX + 1);
		vec[i].iov_base = allocate(vec[i].iov_len);
		for (size_t j = 0; j < vec[i].iov_len; j++, list.length++) {
			list.bytes[list.length] = (uint8_t *)vec[i].iov_base + j;
			list.buffer_of[list.length] = i;
			*list.bytes[list.length] = (uint8_t)list.length;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(list.data); i++)
		list.data[i] = allocate(i);
	for (size_t i = 0; i < ARRAY_SIZE(list.runs); i++)
		list.runs[i] = allocate(i * sizeof(struct iovec));

	explore(&list, iov_cursor(vec, count), (struct slice){ 0, list.length });

	ARRAY_FOR_EACH(data, list.data)
		free(*data);
	ARRAY_FOR_EACH(runs, list.runs)
		free(*runs);
	for (size_t i = 0; i < count; i++)
		free(vec[i].iov_base);
	free(vec);
}

void check_cursors(void)
{
	for (size_t count = 0, lists = 1; count <= BUFFERS_MAX; count++, lists *= LENGTH_MAX + 1)
		for (size_t lengths = 0; lengths < lists; lengths++)
			try_list(count, lengths);
}
