#include "sandbox/gateway/host.h"

#include <dlfcn.h>

#include "base/cleanup.h"
#include "base/text.h"

#define LABEL_MAX 63
#define DIGITS "0123456789"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz-_" DIGITS

#define IDN_LIBRARY "libidn2.so.0"
#define IDN2_NONTRANSITIONAL 8

/* A resolver would read a name that ends in a number, such as 127.1, as an address. */
static bool is_number(const char *label)
{
	const char *hex = text_after(label, "0x");

	return hex ? !hex[strspn(hex, DIGITS "abcdef")] : !label[strspn(label, DIGITS)];
}

static bool is_name(const char *label)
{
	for (;;) {
		size_t length = strspn(label, LABEL_CHARACTERS);

		if (!length || length > LABEL_MAX)
			return false;
		if (label[length] != '.')
			return !label[length] && !is_number(label);
		label += length + 1;
	}
}

bool host_parse(struct host *host, const void *bytes, size_t length)
{
	const char *text = bytes;

	*host = (struct host){ 0 };
	if (length && text[length - 1] == '.')
		length--;
	if (!length || length >= sizeof(host->text) || memchr(text, '\0', length))
		return false;
	for (size_t i = 0; i < length; i++)
		host->text[i] = text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i];

	host->is_address = ip_parse(host->text, &host->address);
	if (host->is_address)
		ip_format(&host->address, host->text);
	return host->is_address || is_name(host->text);
}

static bool is_ascii(const char *text)
{
	while (*text && (unsigned char)*text < 0x80)
		text++;
	return !*text;
}

/* The library's tables are large and few names need them, so it is not linked to every start. */
static int convert_to_ascii(const char *text, char **ascii, struct error *err)
{
	void *library = dlopen(IDN_LIBRARY, RTLD_LAZY);
	int (*convert)(const char *, char **, int) = NULL;

	if (library)
		convert = dlsym(library, "idn2_to_ascii_8z");
	if (!convert)
		return error_set(err, "an international name needs " IDN_LIBRARY
				      ": install it, or give the name's xn-- form");
	if (convert(text, ascii, IDN2_NONTRANSITIONAL))
		return error_set(err, "'%s' is not a valid international name", text);
	return 0;
}

static bool has_long_label(const char *text)
{
	for (; *text; text++)
		if (strcspn(text, ".") > LABEL_MAX)
			return true;
	return false;
}

int host_parse_typed(struct host *host, const char *text, struct error *err)
{
	AUTO_FREE char *converted = NULL;

	if (!is_ascii(text) && convert_to_ascii(text, &converted, err) < 0)
		return -1;

	size_t length = strlen(converted ?: text);

	if (host_parse(host, converted ?: text, length))
		return 0;
	if (length >= HOST_TEXT_SIZE)
		return error_set(err, "it is too long for a host name: the limit is %d bytes",
				 HOST_TEXT_SIZE - 1);
	if (has_long_label(converted ?: text))
		return error_set(err,
				 "a part of the host name is longer than the limit of %d bytes",
				 LABEL_MAX);
	return error_set(err, "'%s' is neither a host name nor an address", text);
}
