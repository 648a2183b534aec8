/* RFC 8446, sections 4.1.2 and 5.1, and RFC 6066, section 3. */
#include <string.h>

#include "sandbox/gateway/opening.h"

#define RECORD_CHANGE_CIPHER_SPEC 20
#define RECORD_HANDSHAKE 22
#define RECORD_HEARTBEAT 24
#define MAJOR_VERSION 3
#define CLIENT_HELLO 1
#define RANDOM_SIZE 32
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0

/* Reading past its end sets `overrun`, and yields zeroes and empty cursors from then on. */
struct cursor {
	const uint8_t *next;
	size_t left;
	bool overrun;
};

static struct cursor take_bytes(struct cursor *from, size_t length)
{
	struct cursor taken = { from->next, length };

	if (from->overrun || length > from->left) {
		*from = (struct cursor){ .overrun = true };
		return *from;
	}
	from->next += length;
	from->left -= length;
	return taken;
}

static size_t take_number(struct cursor *from, size_t size)
{
	struct cursor bytes = take_bytes(from, size);
	size_t number = 0;

	for (size_t i = 0; i < bytes.left; i++)
		number = number << 8 | bytes.next[i];
	return number;
}

static struct cursor take_vector(struct cursor *from, size_t length_size)
{
	return take_bytes(from, take_number(from, length_size));
}

static bool is_used_up(const struct cursor *cursor)
{
	return !cursor->left && !cursor->overrun;
}

static bool parse_server_name(struct cursor extension, struct host *name)
{
	struct cursor list = take_vector(&extension, 2);
	size_t type = take_number(&list, 1);
	struct cursor text = take_vector(&list, 2);

	return is_used_up(&extension) && is_used_up(&list) && type == NAME_TYPE_HOST &&
	       host_parse(name, text.next, text.left);
}

static enum opening parse_hello(struct cursor hello, struct host *name)
{
	enum opening opening = OPENING_HIDDEN;

	take_bytes(&hello, 2 + RANDOM_SIZE);
	take_vector(&hello, 1); /* session id */
	take_vector(&hello, 2); /* cipher suites */
	take_vector(&hello, 1); /* compression methods */
	if (is_used_up(&hello))
		return OPENING_HIDDEN;

	struct cursor extensions = take_vector(&hello, 2);

	while (extensions.left) {
		size_t type = take_number(&extensions, 2);
		struct cursor extension = take_vector(&extensions, 2);

		if (type != EXTENSION_SERVER_NAME)
			continue;
		if (opening == OPENING_NAMED || !parse_server_name(extension, name))
			return OPENING_MALFORMED;
		opening = OPENING_NAMED;
	}
	return is_used_up(&extensions) && is_used_up(&hello) ? opening : OPENING_MALFORMED;
}

/* A handshake message may be cut into records anywhere. */
static enum opening parse_records(struct cursor stream, struct host *name)
{
	uint8_t joined[OPENING_MAX];
	size_t length = 0;

	while (stream.left) {
		if (take_number(&stream, 1) != RECORD_HANDSHAKE)
			return OPENING_MALFORMED;
		take_bytes(&stream, 2); /* version */

		struct cursor fragment = take_vector(&stream, 2);

		if (stream.overrun)
			break;
		if (!fragment.left || fragment.left > sizeof(joined) - length)
			return OPENING_MALFORMED;
		memcpy(joined + length, fragment.next, fragment.left);
		length += fragment.left;

		struct cursor message = { joined, length };

		if (take_number(&message, 1) != CLIENT_HELLO)
			return OPENING_MALFORMED;

		struct cursor hello = take_vector(&message, 3);

		if (!message.overrun)
			return parse_hello(hello, name);
	}
	return OPENING_PARTIAL;
}

/* Some servers skip an alert or another stray record before the ClientHello. */
enum opening opening_inspect_tls(const uint8_t *bytes, size_t length, struct host *name)
{
	if (!length || bytes[0] < RECORD_CHANGE_CIPHER_SPEC || bytes[0] > RECORD_HEARTBEAT)
		return OPENING_NAMELESS;
	if (length == 1)
		return OPENING_UNDECIDED;
	if (bytes[1] == MAJOR_VERSION)
		return parse_records((struct cursor){ bytes, length }, name);

	/* Some ignore the first record's version, too. A ClientHello is known by its start. */
	if (bytes[0] != RECORD_HANDSHAKE)
		return OPENING_NAMELESS;
	if (length < 6)
		return OPENING_UNDECIDED;
	return bytes[5] == CLIENT_HELLO && (bytes[3] || bytes[4]) ? OPENING_MALFORMED :
								    OPENING_NAMELESS;
}
