#include "sandbox/guest_text.h"

const char *guest_text(char *buffer, size_t size, const void *bytes, size_t length)
{
	const char *text = bytes;

	length = MIN(length, size - 1);
	for (size_t i = 0; i < length; i++)
		buffer[i] = text[i] >= ' ' && text[i] <= '~' ? text[i] : '?';
	buffer[length] = '\0';
	return buffer;
}
