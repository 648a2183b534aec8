#include "sandbox/record.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/fd.h"
#include "base/formats/json_text.h"
#include "sandbox/guest_text.h"

#define RECORD_DRAFT RECORD_FILE ".partial"

/* The present time, as RFC 3339 has it, in UTC. */
static json_t *time_now(void)
{
	char text[sizeof("2000-01-01T00:00:00Z")];
	time_t now = time(NULL);
	struct tm fields;

	if (!gmtime_r(&now, &fields) || !strftime(text, sizeof(text), "%FT%TZ", &fields))
		return NULL;
	return json_string(text);
}

json_t *record_new(void)
{
	return json_pack("{s:i, s:o}", "version", RECORD_VERSION, "created", time_now());
}

static int parse(const struct buf *text, json_t **record, struct error *err)
{
	json_error_t fault;

	*record = json_text_parse(text->data, text->length, 0, &fault);
	if (!*record && errno == ENOMEM)
		return error_errno(err, "cannot read its " RECORD_FILE);
	if (!*record)
		return error_set(err, "its " RECORD_FILE " is damaged at line %d", fault.line);

	uint64_t version = record_number(*record, "version");

	if (!version)
		return error_set(err, "its " RECORD_FILE " has no version");
	if (version > RECORD_VERSION)
		return error_set(err, "a later release of hutch made it, so upgrade");
	return 0;
}

json_t *record_read(int dir_fd, struct error *err)
{
	AUTO_BUF struct buf text = { 0 };
	json_auto_t *record = NULL;

	if (file_read(dir_fd, RECORD_FILE, RECORD_SIZE_MAX, &text) < 0) {
		error_format(err, ERROR_WITH_ERRNO, "cannot read its " RECORD_FILE);
		return NULL;
	}
	return parse(&text, &record, err) < 0 ? NULL : take_pointer(&record);
}

int record_write(int dir_fd, const json_t *record, bool durably)
{
	AUTO_FREE char *text = json_text_format(record, JSON_INDENT(2));

	if (!text || strlen(text) >= RECORD_SIZE_MAX) {
		errno = text ? EMSGSIZE : ENOMEM;
		return -1;
	}

	AUTO_CLOSE int fd = openat(dir_fd, RECORD_DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
				   S_IRUSR | S_IWUSR);
	size_t length = strlen(text);

	text[length++] = '\n';
	if (fd < 0 || fd_write_all(fd, text, length) < 0 || (durably && fsync(fd) < 0) ||
	    renameat(dir_fd, RECORD_DRAFT, dir_fd, RECORD_FILE) < 0)
		return file_discard(dir_fd, RECORD_DRAFT);
	return durably ? fsync(dir_fd) : 0;
}

const char *record_text(const json_t *record, const char *key)
{
	return json_string_value(json_object_get(record, key));
}

uint64_t record_number(const json_t *record, const char *key)
{
	json_int_t value = json_integer_value(json_object_get(record, key));

	return (uint64_t)MAX(value, 0);
}

bool record_flag(const json_t *record, const char *key)
{
	return json_is_true(json_object_get(record, key));
}

json_t *record_any_text(const char *text)
{
	char plain[PATH_MAX];

	return json_string(text) ?:
				   json_string(guest_text(plain, sizeof(plain), text, strlen(text)));
}

void record_append(json_t **array, json_t *value)
{
	if (json_array_append_new(*array, value) < 0)
		json_decref(take_pointer(array));
}

int record_set(json_t *record, const char *key, json_t *value, struct error *err)
{
	if (json_object_set_new(record, key, value) < 0)
		return error_set(err, "cannot record \"%s\": it is not UTF-8, or memory is short",
				 key);
	return 0;
}
