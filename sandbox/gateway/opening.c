#include "sandbox/gateway/opening.h"

enum opening opening_inspect(const uint8_t *bytes, size_t length, struct host *name)
{
	length = MIN(length, OPENING_MAX);
	if (!length)
		return OPENING_UNDECIDED;

	enum opening opening = opening_inspect_tls(bytes, length, name);

	if (opening == OPENING_NAMELESS)
		opening = opening_inspect_http(bytes, length, name);
	return opening <= OPENING_PARTIAL && length == OPENING_MAX ? OPENING_MALFORMED : opening;
}
