#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* A message that quotes a long path or value loses its middle, as the cause comes last. */
#define CONTEXT_MIN 200

void error_format(struct error *err, enum error_form form, const char *format, ...)
{
	char cause[sizeof(err->message) - CONTEXT_MIN] = "";
	size_t room = sizeof(err->message);
	int code = errno;
	va_list args;

	if (form == ERROR_WITH_ERRNO)
		text_format(cause, sizeof(cause), ": %s", strerror(code));
	else if (form == ERROR_AS_PREFIX)
		text_format(cause, sizeof(cause), ": %s", err->message);
	if (form != ERROR_AS_PREFIX)
		err->code = form == ERROR_WITH_ERRNO ? code : 0;

	va_start(args, format);
	vsnprintf(err->message, room - strlen(cause), format, args);
	va_end(args);
	text_append(err->message, room, "%s", cause);
	errno = code;
}
