#include "sandbox/files/spelling.h"

#include <string.h>

#include "base/compiler.h"

/* Both ends of a range are equally long in UTF-8, and no replacement is longer. */
static const struct folding {
	const char *first;
	const char *last;
	const char *plain;
} foldings[] = {
	{ "\u00df", "\u00df", "ss" },
	{ "\u017f", "\u017f", "s" },
	{ "\u1e9e", "\u1e9e", "ss" },
	{ "\u212a", "\u212a", "k" },
	{ "\ufb00", "\ufb00", "ff" },
	{ "\ufb01", "\ufb01", "fi" },
	{ "\ufb02", "\ufb02", "fl" },
	{ "\ufb03", "\ufb03", "ffi" },
	{ "\ufb04", "\ufb04", "ffl" },
	{ "\ufb05", "\ufb06", "st" },
	/* Unicode's default ignorable code points. */
	{ "\u00ad", "\u00ad", "" },
	{ "\u034f", "\u034f", "" },
	{ "\u061c", "\u061c", "" },
	{ "\u115f", "\u1160", "" },
	{ "\u17b4", "\u17b5", "" },
	{ "\u180b", "\u180f", "" },
	{ "\u200b", "\u200f", "" },
	{ "\u202a", "\u202e", "" }, /* NOLINT(misc-misleading-bidirectional): they are escaped */
	{ "\u2060", "\u206f", "" },
	{ "\u3164", "\u3164", "" },
	{ "\ufe00", "\ufe0f", "" },
	{ "\ufeff", "\ufeff", "" },
	{ "\uffa0", "\uffa0", "" },
	{ "\ufff0", "\ufff8", "" },
	{ "\U0001bca0", "\U0001bca3", "" },
	{ "\U0001d173", "\U0001d17a", "" },
	{ "\U000e0000", "\U000e0fff", "" },
};

static const struct folding *find_folding(const char *text)
{
	if ((unsigned char)text[0] < 0x80)
		return NULL;
	ARRAY_FOR_EACH(folding, foldings) {
		size_t length = strlen(folding->first);

		if (strnlen(text, length) == length && memcmp(text, folding->first, length) >= 0 &&
		    memcmp(text, folding->last, length) <= 0)
			return folding;
	}
	return NULL;
}

void spelling_simplify(const char *name, char plain[NAME_MAX + 1])
{
	char copy[NAME_MAX + 1] = "";
	char *end = plain;

	memcpy(copy, name, strnlen(name, NAME_MAX));
	for (const char *next = copy; *next;) {
		const struct folding *folding = find_folding(next);

		if (folding) {
			end = stpcpy(end, folding->plain);
			next += strlen(folding->first);
		} else {
			*end++ = *next++;
		}
	}
	while (end > plain && (end[-1] == '.' || end[-1] == ' '))
		end--;
	*end = '\0';
}
