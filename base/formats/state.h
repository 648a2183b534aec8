/*
 * Saved state. One table describes a struct, and drives both saving and loading it.
 *
 * Each field becomes a record: a 16-bit tag, a 32-bit length and that many bytes, little-endian.
 * A tag keeps its meaning for ever. A field with no record keeps the value that it had, which is
 * how older state loads; a record with an unknown tag is refused. Loading bounds every field by
 * its size in the struct and nothing more, so the struct's owner checks the values afterwards.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum state_kind {
	STATE_KIND_UINT,
	STATE_KIND_BYTES,
	STATE_KIND_STRING,
	STATE_KIND_TEXT_LIST,
	STATE_KIND_STRUCT
};

struct state_field {
	uint16_t tag; /* from 1, ascending within a table */
	uint8_t kind;
	uint8_t count_size; /* of the member that counts the elements in use; 0 if all are */
	uint32_t max;	    /* of an integer; 0 for all that fits */
	uint32_t count_offset;
	uint32_t offset;
	uint32_t size;
	uint32_t element_size;
	const struct state_field *table;
	const char *name;
};

#define STATE_MEMBER(tag_, kind_, type, member)                                            \
	.tag = (tag_), .kind = (kind_), .name = #member, .offset = offsetof(type, member), \
	.size = MEMBER_SIZE(type, member)
#define STATE_COUNT(type, count) \
	.count_offset = offsetof(type, count), .count_size = MEMBER_SIZE(type, count)

/* clang-format off */
/* An unsigned integer of any width. */
#define STATE_UINT(tag, type, member) { STATE_MEMBER(tag, STATE_KIND_UINT, type, member) }
#define STATE_ENUM(tag, type, member, last) \
	{ STATE_MEMBER(tag, STATE_KIND_UINT, type, member), .max = (last) }
#define STATE_BOOL(tag, type, member) STATE_ENUM(tag, type, member, true)
/* A char array of UTF-8, as JSON carries, with a NUL in it. */
#define STATE_STRING(tag, type, member) { STATE_MEMBER(tag, STATE_KIND_STRING, type, member) }
/* A struct buf as in text_list.h. Loading allocates it, even on the way to a failure. */
#define STATE_TEXT_LIST(tag, type, member) { STATE_MEMBER(tag, STATE_KIND_TEXT_LIST, type, member) }
/* Bytes whose layout is not ours to change: an address, a structure of the kernel's ABI. */
#define STATE_BLOB(tag, type, member) \
	{ STATE_MEMBER(tag, STATE_KIND_BYTES, type, member), .element_size = 1 }
/* The first `count` elements of an array of such things, or of bytes, in one record. */
#define STATE_BYTES(tag, type, member, count) \
	{ STATE_MEMBER(tag, STATE_KIND_BYTES, type, member), STATE_COUNT(type, count), \
	  .element_size = MEMBER_SIZE(type, member[0]) }
/* A struct with a table of its own. */
#define STATE_STRUCT(tag, type, member, table_) \
	{ STATE_MEMBER(tag, STATE_KIND_STRUCT, type, member), .table = (table_), \
	  .element_size = MEMBER_SIZE(type, member) }
/* The first `count` structs of an array, a record each. */
#define STATE_ARRAY(tag, type, member, count, table_) \
	{ STATE_MEMBER(tag, STATE_KIND_STRUCT, type, member), .table = (table_), \
	  .element_size = MEMBER_SIZE(type, member[0]), STATE_COUNT(type, count) }
#define STATE_END { 0 }
/* clang-format on */

/* Bytes that have yet to be parsed. */
struct state_reader {
	const uint8_t *data;
	size_t left;
};

void state_save(struct buf *out, const struct state_field *table, const void *object);
/* After a failure, the object is partly loaded. */
MUST_CHECK int state_load(struct state_reader in, const struct state_field *table, void *object,
			  struct error *err);

/* The same, with the object wrapped in a record of its own, which must be the next to load. */
void state_save_record(struct buf *out, uint16_t tag, const struct state_field *table,
		       const void *object);
MUST_CHECK int state_load_record(struct state_reader *in, uint16_t tag,
				 const struct state_field *table, void *object, struct error *err);

/* Records by hand, for what holds several objects. What is appended between these two is one. */
size_t state_begin_record(struct buf *out, uint16_t tag);
void state_end_record(struct buf *out, size_t begun);
/* Takes the next record, and returns its tag. */
MUST_CHECK int state_next_record(struct state_reader *in, struct state_reader *body,
				 struct error *err);
/* The same, for a record that must be the next. */
MUST_CHECK int state_take_record(struct state_reader *in, uint16_t tag, struct state_reader *body,
				 struct error *err);
