#include "devices/mmds_store.h"

#include <float.h>

#include "base/cleanup.h"
#include "base/formats/http.h"
#include "base/formats/json_text.h"
#include "base/text.h"

/* How many significant digits it takes for every real number in a value to read back the same. */
static int digits_needed(json_t *value)
{
	int digits = DBL_DIG;
	char text[32];

	for (; json_is_real(value) && digits < DBL_DECIMAL_DIG; digits++) {
		text_format(text, sizeof(text), "%.*g", digits, json_real_value(value));
		if (strtod(text, NULL) == json_real_value(value))
			break;
	}
	for (size_t i = 0; i < json_array_size(value); i++) {
		int needed = digits_needed(json_array_get(value, i));

		digits = MAX(digits, needed);
	}
	for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
		int needed = digits_needed(json_object_iter_value(at));

		digits = MAX(digits, needed);
	}
	return digits;
}

size_t mmds_dump_flags(json_t *value)
{
	int digits = digits_needed(value);

	return JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits);
}

static void replace(struct mmds_store *store, json_t *document)
{
	json_t *old = store->document;

	pthread_mutex_lock(&store->lock);
	store->document = document;
	pthread_mutex_unlock(&store->lock);
	json_decref(old);
}

void mmds_store_destroy(struct mmds_store *store)
{
	replace(store, NULL);
}

/* Writing the document out measures it, and reading that back gives a copy with sorted keys. */
int mmds_store_put(struct mmds_store *store, json_t *document, struct error *err)
{
	AUTO_FREE char *text =
		json_text_format(document, mmds_dump_flags(document) | JSON_SORT_KEYS);

	if (text && strlen(text) > store->size_max) {
		error_set(err, "the metadata would take %zu bytes, and --mmds-size-limit is %zu",
			  strlen(text), store->size_max);
		err->code = EFBIG;
		return -1;
	}

	json_t *copy =
		text ? json_text_parse(text, strlen(text), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) :
		       NULL;

	if (!copy)
		return error_set(err, "cannot hold the metadata: out of memory");
	replace(store, copy);
	return 0;
}

/* A new value, which shares parts with the other two. NULL if memory has run out. */
static json_t *merge(json_t *target, json_t *patch)
{
	if (!json_is_object(patch))
		return json_incref(patch);

	json_auto_t *merged = json_is_object(target) ? json_copy(target) : json_object();

	for (void *at = json_object_iter(patch); at; at = json_object_iter_next(patch, at)) {
		const char *key = json_object_iter_key(at);
		json_t *change = json_object_iter_value(at), *old = json_object_get(target, key);

		if (json_is_null(change))
			json_object_del(merged, key);
		else if (json_object_set_new(merged, key, merge(old, change)) < 0)
			return NULL;
	}
	return take_pointer(&merged);
}

int mmds_store_patch(struct mmds_store *store, json_t *patch, struct error *err)
{
	if (!store->document)
		return error_set(err, "The MMDS data store is not initialized. PUT /mmds first.");

	json_auto_t *merged = merge(store->document, patch);

	if (!merged)
		return error_set(err, "cannot patch the metadata: out of memory");
	return mmds_store_put(store, merged, err);
}

static char *unescape(char *name)
{
	char *to = name;

	for (const char *from = name; *from; from++)
		if (from[0] == '~' && (from[1] == '0' || from[1] == '1'))
			*to++ = *++from == '0' ? '~' : '/';
		else
			*to++ = *from;
	*to = '\0';
	return name;
}

static json_t *find_member(json_t *parent, const char *name)
{
	uint64_t index;

	if (!json_is_array(parent))
		return json_object_get(parent, name);
	if ((name[0] == '0' && name[1]) || !text_to_u64(name, SIZE_MAX, &index))
		return NULL;
	return json_array_get(parent, index);
}

static json_t *hold_document(struct mmds_store *store)
{
	pthread_mutex_lock(&store->lock);
	json_t *document = json_incref(store->document);
	pthread_mutex_unlock(&store->lock);

	return document ?: json_null();
}

json_t *mmds_store_get(struct mmds_store *store, const char *pointer)
{
	json_auto_t *document = hold_document(store);
	char names[HTTP_LINE_MAX];
	json_t *value = text_copy(names, sizeof(names), pointer) ? document : NULL;

	for (char *rest = names; rest && value;) {
		char *name = strsep(&rest, "/");

		if (*name)
			value = find_member(value, unescape(name));
	}
	return json_incref(value);
}
