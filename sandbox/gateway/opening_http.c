/*
 * RFC 9112, sections 2 to 5. base/formats/http.h parses messages that are meant for us. This has to
 * let through any that a real client sends, and to tell them from other protocols.
 */
#include <strings.h>

#include "base/text.h"
#include "sandbox/gateway/opening.h"

#define METHOD_MAX 64
#define BLANKS " \t"
#define SPACES BLANKS "\r\n\v\f"
#define DIGITS "0123456789"
#define TOKEN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&'*+-.^_`|~" DIGITS

struct span {
	const char *start;
	size_t length;
};

static bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

static struct span take(struct span *from, size_t length)
{
	struct span taken = { from->start, length };

	from->start += length;
	from->length -= length;
	return taken;
}

static struct span take_run(struct span *from, const char *set, bool of_members)
{
	size_t length = 0;

	while (length < from->length && is_one_of(from->start[length], set) == of_members)
		length++;
	return take(from, length);
}

#define take_while(from, set) take_run(from, set, true)
#define take_until(from, set) take_run(from, set, false)

static bool take_prefix(struct span *from, const char *prefix)
{
	size_t length = strlen(prefix);

	if (from->length < length || strncasecmp(from->start, prefix, length))
		return false;
	take(from, length);
	return true;
}

static bool equals(struct span span, const char *text)
{
	return take_prefix(&span, text) && !span.length;
}

static bool contains(struct span span, char c)
{
	return memchr(span.start, c, span.length);
}

static bool take_line(struct span *from, struct span *line)
{
	const char *end = memchr(from->start, '\n', from->length);

	if (!end)
		return false;
	*line = take(from, end - from->start);
	take(from, 1);
	if (line->length && end[-1] == '\r')
		line->length--;
	return true;
}

/* The port is passed over: it is the connection's own that is checked. */
static bool parse_authority(struct span text, struct host *name)
{
	bool brackets = take_prefix(&text, "[");
	struct span host = take_until(&text, brackets ? "]" : ":");

	if (brackets && !take_prefix(&text, "]"))
		return false;
	if (take_prefix(&text, ":"))
		take_while(&text, DIGITS);
	take_while(&text, BLANKS);
	return !text.length && host_parse(name, host.start, host.length) &&
	       (!brackets || name->is_address);
}

/* A target may name a host too, and then servers differ in which of the two they believe. */
static enum opening parse_target(struct span target, struct host *name)
{
	if (equals(target, "*") || take_prefix(&target, "/"))
		return OPENING_NAMELESS;

	struct span rest = target;

	take_until(&rest, ":");
	if (take_prefix(&rest, "://"))
		target = take_until(&rest, "/?");
	return parse_authority(target, name) ? OPENING_NAMED : OPENING_MALFORMED;
}

static enum opening parse_headers(struct span rest, enum opening opening, struct host *name)
{
	bool has_host = false;
	struct span line;
	struct host host;

	while (take_line(&rest, &line)) {
		if (!line.length)
			return opening;

		struct span field = take_while(&line, TOKEN);

		if (!field.length || !take_prefix(&line, ":") || contains(line, '\r') ||
		    contains(line, '\0'))
			return OPENING_MALFORMED;
		if (!equals(field, "host"))
			continue;
		take_while(&line, BLANKS);
		if (has_host || !parse_authority(line, &host) ||
		    (opening == OPENING_NAMED && !text_equal(host.text, name->text)))
			return OPENING_MALFORMED;
		has_host = true;
		opening = OPENING_NAMED;
		*name = host;
	}
	return OPENING_PARTIAL;
}

/* `line` is what follows the method. With no version, it may still be HTTP/0.9. */
static bool might_be_http(struct span method, struct span line)
{
	take_while(&line, SPACES);

	struct span word = take_until(&line, SPACES);

	if (equals(method, "GET") && (take_prefix(&word, "/") || take_prefix(&word, "http://") ||
				      take_prefix(&word, "https://")))
		return true;
	for (; line.length; take_until(&line, SPACES)) {
		take_while(&line, SPACES);
		if (take_prefix(&line, "HTTP/"))
			return true;
	}
	return false;
}

enum opening opening_inspect_http(const uint8_t *bytes, size_t length, struct host *name)
{
	struct span rest = { (const char *)bytes, length }, line;

	take_while(&rest, SPACES);

	struct span method = take_while(&rest, TOKEN);

	if (method.length > METHOD_MAX || (rest.length && !is_one_of(*rest.start, SPACES)))
		return OPENING_NAMELESS;
	if (!take_line(&rest, &line))
		return contains(rest, '\0') ? OPENING_NAMELESS : OPENING_UNDECIDED;
	if (contains(line, '\0') || !might_be_http(method, line))
		return OPENING_NAMELESS;
	if (equals(line, " * HTTP/2.0"))
		return OPENING_HIDDEN;
	if (!take_prefix(&line, " "))
		return OPENING_MALFORMED;

	enum opening opening = parse_target(take_until(&line, SPACES), name);

	if (opening == OPENING_MALFORMED ||
	    !(equals(line, " HTTP/1.1") || equals(line, " HTTP/1.0")))
		return OPENING_MALFORMED;
	return parse_headers(rest, opening, name);
}
