/*
 * A function that can fail returns -1 and fills in the caller's error with what was being done,
 * to what, and why it failed. The functions here all return -1, for `return error_set(...)`.
 */
#pragma once

#include "base/compiler.h"

struct error {
	int code; /* the errno behind it, or 0 */
	char message[1024];
};

enum error_form {
	ERROR_PLAIN,
	ERROR_WITH_ERRNO,
	ERROR_AS_PREFIX
};

PRINTF(3, 4) void error_format(struct error *err, enum error_form form, const char *format, ...);

/* These are macros so that the compiler sees the -1, and with it which paths set their results. */
#define error_set(err, ...) (error_format(err, ERROR_PLAIN, __VA_ARGS__), error_result())
/* "MESSAGE: what errno says" */
#define error_errno(err, ...) (error_format(err, ERROR_WITH_ERRNO, __VA_ARGS__), error_result())
/* "MESSAGE: what the error said before" */
#define error_prefix(err, ...) (error_format(err, ERROR_AS_PREFIX, __VA_ARGS__), error_result())

static inline int error_result(void)
{
	return -1;
}
