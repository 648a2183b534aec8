#include "sandbox/copy.h"

#include "base/text.h"
#include "guest/protocol.h"
#include "sandbox/guest_text.h"

#define PATIENCE_MS 120000

static int expect(struct wire *wire, enum agent_frame type, struct error *err)
{
	if (wire_receive(wire, err) < 0)
		return -1;
	if (wire->frame.type != type || wire->frame.length < FRAME_WORD)
		return error_set(err, "the guest's agent sent a bad frame of type %u",
				 wire->frame.type);
	return 0;
}

static int begin(struct wire *wire, enum agent_frame type, const struct buf *request,
		 struct error *err)
{
	if (request->failed || request->length > FRAME_PAYLOAD_MAX)
		return error_set(err, "the path in the guest is too long");
	if (expect(wire, AGENT_HELLO, err) < 0)
		return -1;
	if (frame_word(&wire->frame, 0) != AGENT_MAGIC || frame_word(&wire->frame, 1) < 2)
		return error_set(err, "the guest's agent is too old to copy files");
	if (wire_send(wire, type, request->data, request->length, err) < 0)
		return -1;
	return expect(wire, AGENT_STARTED, err);
}

static int expect_success(struct wire *wire, struct error *err)
{
	if (expect(wire, AGENT_EXITED, err) < 0)
		return -1;
	return frame_word(&wire->frame, 0) ? error_set(err, "the guest's agent gave up") : 0;
}

/* The guest's own account of a failure is the better one. Any message may quote its names. */
static void explain(struct wire *wire, struct error *err)
{
	const struct frame *frame = &wire->frame;
	char text[sizeof(err->message)];
	struct error ignored;

	if (frame->type != AGENT_FAILED && wire_has_frame(wire))
		(void)!wire_receive(wire, &ignored);
	if (frame->type == AGENT_FAILED && frame->length >= FRAME_WORD) {
		error_format(err, ERROR_PLAIN, "in the sandbox: %s",
			     guest_text_of_failure(text, sizeof(text), frame));
	} else {
		guest_text(text, sizeof(text), err->message, strlen(err->message));
		text_copy(err->message, sizeof(err->message), text);
	}
}

static int conclude(struct wire *wire, bool tree_passed, struct error *err)
{
	int result = tree_passed ? expect_success(wire, err) : -1;

	if (result < 0)
		explain(wire, err);
	wire_close(wire);
	return result;
}

int copy_to_guest(int agent_fd, const char *from, const char *to, const char *owner,
		  struct copy_totals *totals, struct error *err)
{
	AUTO_BUF struct buf request = { 0 };
	char name[NAME_MAX + 1];
	struct wire wire;

	*totals = (struct copy_totals){ 0 };
	tree_name(from, name);
	buf_printf(&request, "%s%c%s%c%s", to, '\0', name, '\0', owner ?: "");
	if (wire_open(&wire, agent_fd, PATIENCE_MS, err) < 0)
		return -1;

	bool passed = begin(&wire, AGENT_COPY_IN, &request, err) == 0 &&
		      tree_send(&wire, from, totals, err) == 0;

	return conclude(&wire, passed, err);
}

int copy_from_guest(int agent_fd, const char *from, const char *to, struct copy_totals *totals,
		    struct error *err)
{
	AUTO_BUF struct buf request = { 0 };
	char name[NAME_MAX + 1];
	const struct tree_destination destination = { to, name, .uid = (uid_t)-1,
						      .gid = (gid_t)-1 };
	struct wire wire;

	*totals = (struct copy_totals){ 0 };
	tree_name(from, name);
	buf_printf(&request, "%s", from);
	if (wire_open(&wire, agent_fd, PATIENCE_MS, err) < 0)
		return -1;

	bool passed = begin(&wire, AGENT_COPY_OUT, &request, err) == 0 &&
		      tree_receive(&wire, &destination, totals, err) == 0;

	return conclude(&wire, passed, err);
}
