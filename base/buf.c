#include "base/buf.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"

#define CAPACITY_MIN 256

static bool grow(struct buf *buf, size_t length)
{
	size_t capacity;

	if (!checked_add(buf->length, length, &capacity))
		return false;
	capacity = MAX(capacity, MAX(2 * buf->capacity, CAPACITY_MIN));

	uint8_t *data = realloc(buf->data, capacity);

	if (!data)
		return false;
	buf->data = data;
	buf->capacity = capacity;
	return true;
}

void *buf_reserve(struct buf *buf, size_t length)
{
	if (!buf->failed && (!buf->data || length > buf->capacity - buf->length))
		buf->failed = !grow(buf, length);
	return buf->failed ? NULL : buf->data + buf->length;
}

void buf_append(struct buf *buf, const void *data, size_t length)
{
	void *room = buf_reserve(buf, length);

	if (room && length) {
		memcpy(room, data, length);
		buf->length += length;
	}
}

void buf_append_le(struct buf *buf, uint64_t value, size_t size)
{
	uint64_t bytes = htole64(value);

	buf_append(buf, &bytes, MIN(size, sizeof(bytes)));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	size_t length = (size_t)vsnprintf(NULL, 0, format, args);
	va_end(args);

	char *room = buf_reserve(buf, length + 1);

	if (!room)
		return;
	va_start(args, format);
	vsnprintf(room, length + 1, format, args);
	va_end(args);
	buf->length += length;
}

void buf_consume(struct buf *buf, size_t length)
{
	buf->length -= length;
	if (buf->length)
		memmove(buf->data, buf->data + length, buf->length);
}

void buf_free(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}
