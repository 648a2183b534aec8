#include "base/random.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

void random_fill(void *data, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t count = getrandom((char *)data + done, length - done, 0);

		/* Only a bad address can cause that, and going on would hand out known bytes. */
		if (count < 0 && errno != EINTR)
			abort();
		if (count > 0)
			done += (size_t)count;
	}
}
