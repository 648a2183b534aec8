#include "sandbox/image/reference.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>

#include "base/text.h"

/* Without the port. By Docker's rule, a first part is a host only if it looks like one. */
static bool find_host(const char *reference, char host[NAME_MAX])
{
	int length = (int)strcspn(reference, "/");

	if (!reference[length] || !text_format(host, NAME_MAX, "%.*s", length, reference))
		return false;

	bool is_host = strpbrk(host, ".:") || text_equal(host, "localhost");

	*strchrnul(host, ':') = '\0';
	return is_host;
}

bool reference_is_evident(const char *text)
{
	char host[NAME_MAX];

	return isalnum((unsigned char)*text) && (find_host(text, host) || strchr(text, ':'));
}

bool reference_is_loopback(const char *reference)
{
	struct in_addr address;
	char host[NAME_MAX];

	if (!find_host(reference, host))
		return false;
	if (inet_pton(AF_INET, host, &address) == 1)
		return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return text_equal(host, "localhost");
}

bool reference_to_url(char *url, size_t size, const char *reference)
{
	const char *digest = strchrnul(reference, '@');
	const char *name = memrchr(reference, '/', digest - reference) ?: reference;
	const char *end = *digest ? name + strcspn(name, ":@") : digest;

	return text_format(url, size, REFERENCE_SCHEME "%.*s%s", (int)(end - reference), reference,
			   digest);
}
