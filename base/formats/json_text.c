#include "base/formats/json_text.h"

#include <setjmp.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/utf8.h"

/* Jansson's allocator is the whole process's, and other threads may use it meanwhile. */
static _Thread_local jmp_buf *way_out;

/* What has been parsed by then is leaked. Going on, the lexer could read past its buffer. */
static void *allocate_or_leave(size_t size)
{
	void *memory = malloc(size);

	if (!memory && way_out)
		longjmp(*way_out, 1);
	return memory;
}

json_t *json_text_parse(const void *text, size_t length, size_t flags, json_error_t *fault)
{
	static json_malloc_t usual;
	static jmp_buf out_of_memory;

	json_get_alloc_funcs(&usual, NULL);
	if (setjmp(out_of_memory)) {
		json_set_alloc_funcs(usual, free);
		way_out = NULL;
		errno = ENOMEM;
		return NULL;
	}
	way_out = &out_of_memory;
	json_set_alloc_funcs(allocate_or_leave, free);

	json_t *value = json_loadb(text, length, flags, fault);

	json_set_alloc_funcs(usual, free);
	way_out = NULL;
	if (!value)
		errno = EBADMSG;
	return value;
}

static int append(const char *piece, size_t length, void *text)
{
	buf_append(text, piece, length);
	return 0;
}

void json_text_append(struct buf *text, const json_t *value, size_t flags)
{
	if (json_dump_callback(value, append, text, flags) < 0)
		text->failed = true;
}

char *json_text_format(const json_t *value, size_t flags)
{
	AUTO_BUF struct buf text = { 0 };

	json_text_append(&text, value, flags);
	buf_append(&text, "", 1);
	if (!text.failed)
		return (char *)take_pointer(&text.data);
	errno = ENOMEM;
	return NULL;
}

json_t *json_from_text(const char *text)
{
	AUTO_BUF struct buf clean = { 0 };

	utf8_append(&clean, text, strlen(text));
	buf_append(&clean, "", 1);
	return clean.failed ? NULL : json_string((char *)clean.data);
}
