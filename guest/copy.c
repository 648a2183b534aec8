#include "guest/copy.h"

#include <argz.h>

#include "base/formats/tree.h"
#include "guest/user.h"

/* Splits a payload into exactly `count` strings, which last as long as the buffer. */
static int split(const struct frame *frame, struct buf *text, char **strings, size_t count,
		 struct error *err)
{
	buf_append(text, frame->payload, frame->length);
	buf_append(text, "", 1);
	if (text->failed || argz_count((char *)text->data, text->length) != count)
		return error_set(err, "the request to copy is malformed");
	argz_extract((char *)text->data, text->length, strings);
	return 0;
}

static int copy_in(struct wire *wire, const struct frame *frame, struct error *err)
{
	enum {
		PATH,
		NAME,
		OWNER,
		COUNT
	};
	struct user user = { .uid = (uid_t)-1, .gid = (gid_t)-1 };
	struct copy_totals totals = { 0 };
	AUTO_BUF struct buf text = { 0 };
	char *strings[COUNT + 1];

	if (split(frame, &text, strings, COUNT, err) < 0 ||
	    (*strings[OWNER] && user_find(strings[OWNER], &user, err) < 0))
		return -1;

	const struct tree_destination destination = {
		strings[PATH], strings[NAME], .trusted = true, user.uid, user.gid,
	};

	return tree_receive(wire, &destination, &totals, err);
}

static int copy_out(struct wire *wire, const struct frame *frame, struct error *err)
{
	struct copy_totals totals = { 0 };
	AUTO_BUF struct buf text = { 0 };
	char *strings[2];

	if (split(frame, &text, strings, 1, err) < 0)
		return -1;
	return tree_send(wire, strings[0], &totals, err);
}

int copy_in_serve(struct request *request, struct error *err)
{
	return request_fork(request, copy_in, err);
}

int copy_out_serve(struct request *request, struct error *err)
{
	return request_fork(request, copy_out, err);
}
