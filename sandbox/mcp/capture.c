#include "sandbox/mcp/capture.h"

#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"
#include "sandbox/mcp/encoding.h"

void capture_add(struct capture *capture, const void *data, size_t length)
{
	struct buf *kept = &capture->kept;

	capture->total += length;
	buf_append(kept, data, length);
	/* Letting the tail grow to twice its size spares a move for each small write. */
	if (kept->length <= capture->head_max + 2 * capture->tail_max)
		return;
	memmove(kept->data + capture->head_max, kept->data + kept->length - capture->tail_max,
		capture->tail_max);
	kept->length = capture->head_max + capture->tail_max;
}

bool capture_is_cut(const struct capture *capture)
{
	return capture->total > capture->head_max + capture->tail_max;
}

json_t *capture_text(const struct capture *capture)
{
	const struct buf *kept = &capture->kept;
	AUTO_BUF struct buf text = { 0 };

	if (kept->failed)
		return NULL;
	if (!capture_is_cut(capture)) {
		utf8_append(&text, kept->data, kept->length);
		return encoding_string(&text);
	}

	const uint8_t *end = kept->data + kept->length;
	size_t head = utf8_whole_length(kept->data, capture->head_max);
	size_t tail = capture->tail_max - utf8_leftover(end - capture->tail_max, capture->tail_max);

	utf8_append(&text, kept->data, head);
	buf_printf(&text, "\n[hutch: %" PRIu64 " bytes cut]\n", capture->total - head - tail);
	utf8_append(&text, end - tail, tail);
	return encoding_string(&text);
}
