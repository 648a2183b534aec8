/*
 * A schema is a table of fields, ending with one that has no name. It ties a JSON object to a
 * struct, and drives reading the one into the other, checking it, and writing it back.
 */
#pragma once

#include "api/json.h"

enum field_kind {
	FIELD_BOOL,
	FIELD_UINT,   /* of any width */
	FIELD_CHOICE, /* a name in JSON, and an enum in the struct */
	FIELD_STRING, /* a char array */
	FIELD_MAC,    /* six bytes */
	FIELD_IPV4,   /* a number, in the host's byte order */
	FIELD_OBJECT,
	FIELD_ARRAY,
	FIELD_TEXT_LIST, /* an array of strings, in a struct buf; not written while it is empty */
};

/* With no flag, a field may be left out or null, and then has its initial value. */
enum {
	FIELD_REQUIRED = 1 << 0,
	FIELD_NOT_NULL = 1 << 1,
	FIELD_DEPRECATED = 1 << 2,   /* and so never written */
	FIELD_ZERO_IS_NULL = 1 << 3, /* zero, or an empty string, is written as null */
	FIELD_ANY_CASE = 1 << 4,     /* of a choice */
	FIELD_OPEN = 1 << 5,	     /* of an object: unknown fields in it get only a warning */
};

/* A list of these ends with one that has no name. A value is written by its first name. */
struct choice {
	const char *name;
	unsigned int value;
};

struct field {
	const char *name;
	enum field_kind kind;
	uint32_t offset;
	uint32_t size; /* 0 if it is checked but not stored */
	unsigned int flags;

	uint64_t min; /* of a number, of a string's bytes, or of an array's elements */
	uint64_t max; /* of a number; 0 for all that fits */
	uint64_t initial;
	const struct choice *choices;
	const struct field *fields; /* of an object; of an array, the one that each element is */
	/* The feature that it asks for, if that is not built: only its zero value is accepted. */
	const char *unbuilt;

	bool has_marker;
	uint32_t marker_offset;
	uint32_t count_offset;
};

/* Where a field is stored. */
#define STORED(type, member) .offset = offsetof(type, member), .size = MEMBER_SIZE(type, member)
/* A bool that says whether the field was given. While it is false, the field is written as null. */
#define MARKED(type, marker) .has_marker = true, .marker_offset = offsetof(type, marker)
/* The unsigned int that counts an array's elements. */
#define COUNTED(type, count) .count_offset = offsetof(type, count)

struct schema_reader {
	/* For PATCH: no field is required, and one that is left out or null keeps its value. */
	bool merges;
	bool is_open; /* as FIELD_OPEN, for the outermost object */
	/* Is told of each unknown field that is skipped. Without it, they are logged. */
	void (*warn)(const char *message);

	/* What was met. */
	bool any_given;
	bool any_deprecated; /* but for a switch that is off */
};

/*
 * Reads into a struct that is all zeroes, unless it is merged into. After a failure the struct is
 * partly changed, and the error names the field, within `place` if that is not empty.
 */
MUST_CHECK int schema_read(struct schema_reader *reader, const struct field *schema, json_t *json,
			   const char *place, void *object, struct error *err);
/* Frees the text lists in a struct that has been read into, even in part. */
void schema_release(const struct field *schema, void *object);
/* Returns NULL if memory has run out. */
MUST_CHECK json_t *schema_write(const struct field *schema, const void *object);

/* The largest number, or the most bytes or elements, that a field takes. */
uint64_t field_max(const struct field *field);

/* NULL if no choice has that name. */
const struct choice *choice_find(const struct choice *choices, const char *name, bool any_case);

/* The refusal of something that Firecracker has and hutch does not have yet. */
#define error_unbuilt(err, what, feature) \
	error_set(err, "%s: %s is not supported yet", what, feature)
