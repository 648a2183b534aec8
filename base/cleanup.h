/* Resources that are released when their variable goes out of scope. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_CLOSE CLEANUP(close_fd)
#define AUTO_FREE CLEANUP(free_pointer)

/* Closes *fd unless it is negative, sets it to -1, and leaves errno alone. */
static inline void close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void free_pointer(void *pointer)
{
	free(*(void **)pointer);
}

/* These two move a resource out of its variable, which then releases nothing. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#define take_pointer(pointer)                              \
	({                                                 \
		__typeof__(*(pointer)) taken = *(pointer); \
		*(pointer) = NULL;                         \
		taken;                                     \
	})
