#include "sandbox/image/importer/digest.h"

#include <nettle/base16.h>

#include "base/text.h"

static bool starts_with_digest(const char *text)
{
	return strspn(text, "0123456789abcdef") == DIGEST_LENGTH;
}

int digest_parse(struct digest *digest, const char *text, struct error *err)
{
	if (!text)
		return error_set(err, "a digest is missing");

	const char *hex = text_after(text, "sha256:");

	if (!hex || !starts_with_digest(hex) || !text_copy(digest->hex, sizeof(digest->hex), hex))
		return error_set(err, "'%.200s' is not a SHA-256 digest", text);
	return 0;
}

void digest_from_name(struct digest *digest, const char *path)
{
	const char *name = basename(path);

	name = text_after(name, "sha256:") ?: name;
	if (starts_with_digest(name))
		text_copy(digest->hex, sizeof(digest->hex), name);
}

int digest_settle(struct digest *digest, struct sha256_ctx *hash, struct error *err)
{
	uint8_t bytes[SHA256_DIGEST_SIZE];
	struct digest found = { 0 };

	sha256_digest(hash, sizeof(bytes), bytes);
	base16_encode_update(found.hex, sizeof(bytes), bytes);
	if (digest->hex[0] && !text_equal(digest->hex, found.hex))
		return error_set(err, "it is corrupt: its digest is sha256:%s, not sha256:%s",
				 found.hex, digest->hex);
	*digest = found;
	return 0;
}
