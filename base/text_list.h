/* A list of strings in a buffer, each with its NUL. An empty one takes no memory. */
#pragma once

#include <string.h>

#include "base/buf.h"

#define TEXT_LIST_FOR_EACH(text, list)                      \
	for (const char *text = (const char *)(list)->data; \
	     text && text < (const char *)(list)->data + (list)->length; text += strlen(text) + 1)

static inline void text_list_add(struct buf *list, const char *text)
{
	buf_append(list, text, strlen(text) + 1);
}
