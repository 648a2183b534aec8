#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/checked.h"

const char *text_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_copy(char *buffer, size_t size, const char *text)
{
	size_t length = strnlen(text, size - 1);

	memcpy(buffer, text, length);
	buffer[length] = '\0';
	return text[length] == '\0';
}

PRINTF(3, 0) static bool format_list(char *buffer, size_t size, const char *format, va_list args)
{
	int length = vsnprintf(buffer, size, format, args);

	return length >= 0 && (size_t)length < size;
}

bool text_format(char *buffer, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	bool whole = format_list(buffer, size, format, args);
	va_end(args);
	return whole;
}

bool text_append(char *buffer, size_t size, const char *format, ...)
{
	size_t used = strlen(buffer);
	va_list args;

	va_start(args, format);
	bool whole = format_list(buffer + used, size - used, format, args);
	va_end(args);
	return whole;
}

bool text_to_u64(const char *text, uint64_t max, uint64_t *value)
{
	uint64_t sum = 0;

	do {
		if (*text < '0' || *text > '9')
			return false;
		if (!checked_mul(sum, 10, &sum) || !checked_add(sum, *text - '0', &sum) ||
		    sum > max)
			return false;
	} while (*++text);
	*value = sum;
	return true;
}
