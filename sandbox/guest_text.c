#include "sandbox/guest_text.h"

#include "base/formats/channel.h"

const char *guest_text(char *buffer, size_t size, const void *bytes, size_t length)
{
	const char *text = bytes;

	length = MIN(length, size - 1);
	for (size_t i = 0; i < length; i++)
		buffer[i] = text[i] >= ' ' && text[i] <= '~' ? text[i] : '?';
	buffer[length] = '\0';
	return buffer;
}

const char *guest_text_of_failure(char *buffer, size_t size, const struct frame *frame)
{
	size_t skipped = MIN(frame->length, FRAME_WORD);

	return guest_text(buffer, size, frame->payload + skipped, frame->length - skipped);
}
