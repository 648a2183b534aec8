/* The gateway's look at a connection's first bytes. No later byte may change a verdict. */
#include "base/text.h"
#include "sandbox/gateway/opening.h"
#include "tests/fuzz/fuzz.h"

static enum opening inspect(struct input in, struct host *name)
{
	AUTO_FREE uint8_t *exact = input_copy(in);

	return opening_inspect(exact, in.left, name);
}

void fuzz_one(struct input in)
{
	size_t cut = take_u16(&in);
	struct host early_name, name;
	enum opening early = inspect((struct input){ in.data, cut % (in.left + 1) }, &early_name);
	enum opening verdict = inspect(in, &name);

	ck_assert_msg(early <= OPENING_PARTIAL || early == verdict, "%d became %d", early, verdict);
	ck_assert(early != OPENING_NAMED || text_equal(early_name.text, name.text));
	if (verdict == OPENING_NAMED)
		assert_printable(name.text);
}
