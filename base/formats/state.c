#include "base/formats/state.h"

#include <endian.h>
#include <string.h>

#include "base/utf8.h"

#if __BYTE_ORDER != __LITTLE_ENDIAN
#error "integers of any width are copied by their low bytes"
#endif

struct record_header {
	uint16_t tag;
	uint32_t length;
} PACKED;

static uint64_t get_uint(const void *bytes, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, bytes, size);
	return value;
}

size_t state_begin_record(struct buf *out, uint16_t tag)
{
	struct record_header header = { .tag = tag };

	buf_append(out, &header, sizeof(header));
	return out->length;
}

void state_end_record(struct buf *out, size_t begun)
{
	uint32_t length = (uint32_t)(out->length - begun);

	if (!out->failed)
		memcpy(out->data + begun - sizeof(length), &length, sizeof(length));
}

int state_next_record(struct state_reader *in, struct state_reader *body, struct error *err)
{
	struct record_header header;

	if (in->left < sizeof(header))
		return error_set(err, "a record's header is cut short");
	memcpy(&header, in->data, sizeof(header));
	if (header.length > in->left - sizeof(header))
		return error_set(err, "record %u is cut short", header.tag);

	*body = (struct state_reader){ in->data + sizeof(header), header.length };
	in->data += sizeof(header) + header.length;
	in->left -= sizeof(header) + header.length;
	return header.tag;
}

/* How many of a field's elements are in use. Those of a scalar are its bytes. */
static size_t count_in_use(const struct state_field *field, const char *object)
{
	if (field->count_size)
		return get_uint(object + field->count_offset, field->count_size);
	if (field->kind == STATE_KIND_STRING)
		return strlen(object + field->offset);
	return field->table ? 1 : field->size;
}

static void set_count(const struct state_field *field, char *object, uint64_t count)
{
	memcpy(object + field->count_offset, &count, field->count_size);
}

static void save_field(struct buf *out, const struct state_field *field, const char *object)
{
	const struct buf *list = (const void *)(object + field->offset);
	size_t count = count_in_use(field, object);

	if (field->table) {
		for (size_t i = 0; i < count; i++)
			state_save_record(out, field->tag, field->table,
					  object + field->offset + i * field->element_size);
		return;
	}

	size_t begun = state_begin_record(out, field->tag);

	if (field->kind != STATE_KIND_TEXT_LIST)
		buf_append(out, object + field->offset, count * (field->element_size ?: 1));
	else if (list->length)
		buf_append(out, list->data, list->length);
	state_end_record(out, begun);
}

void state_save(struct buf *out, const struct state_field *table, const void *object)
{
	for (; table->tag; table++)
		save_field(out, table, object);
}

/* An integer may have been saved narrower or wider than it is now. */
static int load_uint(const struct state_field *field, char *object, struct state_reader body,
		     struct error *err)
{
	uint64_t max = field->max ?: UINT64_MAX >> (64 - 8 * field->size);

	if (body.left == 0 || body.left > sizeof(uint64_t))
		return error_set(err, "an integer cannot have %zu bytes", body.left);

	uint64_t value = get_uint(body.data, body.left);

	if (value > max)
		return error_set(err, "%ju is out of range", (uintmax_t)value);
	memcpy(object + field->offset, &value, field->size);
	return 0;
}

static int load_bytes(const struct state_field *field, char *object, struct state_reader body,
		      struct error *err)
{
	if (field->count_size ? body.left > field->size || body.left % field->element_size :
				body.left != field->size)
		return error_set(err, "%zu bytes do not fit a field of %u", body.left, field->size);
	memcpy(object + field->offset, body.data, body.left);
	set_count(field, object, body.left / field->element_size);
	return 0;
}

static bool is_utf8(struct state_reader text)
{
	uint32_t point;

	for (size_t at = 0, size; at < text.left; at += size) {
		size = utf8_decode(text.data + at, text.left - at, &point);
		if (!size)
			return false;
	}
	return true;
}

static int load_string(const struct state_field *field, char *object, struct state_reader body,
		       struct error *err)
{
	if (body.left >= field->size || memchr(body.data, '\0', body.left))
		return error_set(err, "not a string of less than %u bytes", field->size);
	if (!is_utf8(body))
		return error_set(err, "not UTF-8");
	memcpy(object + field->offset, body.data, body.left);
	object[field->offset + body.left] = '\0';
	return 0;
}

static int load_text_list(struct buf *list, struct state_reader body, struct error *err)
{
	buf_free(list);
	if (!body.left)
		return 0;
	if (body.data[body.left - 1] != '\0')
		return error_set(err, "not a list of strings");
	buf_append(list, body.data, body.left);
	return list->failed ? error_set(err, "out of memory") : 0;
}

/* `index` counts the earlier records with the same tag. */
static int load_field(const struct state_field *field, char *object, size_t index,
		      struct state_reader body, struct error *err)
{
	if (index >= (field->table ? field->size / field->element_size : 1))
		return error_set(err, "too many records");

	if (field->table) {
		set_count(field, object, index + 1);
		return state_load(body, field->table,
				  object + field->offset + index * field->element_size, err);
	}
	switch (field->kind) {
	case STATE_KIND_BYTES:
		return load_bytes(field, object, body, err);
	case STATE_KIND_STRING:
		return load_string(field, object, body, err);
	case STATE_KIND_TEXT_LIST:
		return load_text_list((void *)(object + field->offset), body, err);
	default:
		return load_uint(field, object, body, err);
	}
}

int state_load(struct state_reader in, const struct state_field *table, void *object,
	       struct error *err)
{
	const struct state_field *field = table;
	size_t index = 0;

	while (in.left) {
		struct state_reader body;
		int tag = state_next_record(&in, &body, err);

		if (tag < 0)
			return -1;
		for (; field->tag && field->tag < tag; field++)
			index = 0;
		if (!field->tag || field->tag != tag)
			return error_set(err, "record %d is unknown or out of order", tag);
		if (load_field(field, object, index++, body, err) < 0)
			return error_prefix(err, "%s", field->name);
	}
	return 0;
}

void state_save_record(struct buf *out, uint16_t tag, const struct state_field *table,
		       const void *object)
{
	size_t begun = state_begin_record(out, tag);

	state_save(out, table, object);
	state_end_record(out, begun);
}

int state_take_record(struct state_reader *in, uint16_t tag, struct state_reader *body,
		      struct error *err)
{
	int found = state_next_record(in, body, err);

	if (found < 0)
		return -1;
	if (found != tag)
		return error_set(err, "record %d stands where %u belongs", found, tag);
	return 0;
}

int state_load_record(struct state_reader *in, uint16_t tag, const struct state_field *table,
		      void *object, struct error *err)
{
	struct state_reader body;

	return state_take_record(in, tag, &body, err) < 0 ? -1 :
							    state_load(body, table, object, err);
}
