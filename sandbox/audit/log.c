#include "sandbox/audit/log.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "sandbox/record.h"

#define DIRECTORY "audits"
#define TIME_SIZE sizeof("2000-01-01T00:00:00.000000Z")

static void format_now(char text[TIME_SIZE])
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	struct tm fields = { 0 };

	gmtime_r(&(time_t){ (time_t)(now_ns / NS_PER_S) }, &fields);
	text[strftime(text, TIME_SIZE, "%FT%T", &fields)] = '\0';
	text_append(text, TIME_SIZE, ".%06uZ", (unsigned int)(now_ns % NS_PER_S / NS_PER_US));
}

static void make_id(char id[AUDIT_ID_SIZE], const char *name, const char *time)
{
	text_format(id, AUDIT_ID_SIZE, "%s%c", name, AUDIT_ID_SEPARATOR);
	for (; *time; time++)
		if (isalnum((unsigned char)*time) || *time == '.')
			text_append(id, AUDIT_ID_SIZE, "%c", *time);
}

int audit_assign_id(struct entry *draft, const char *name, struct error *err)
{
	char id[AUDIT_ID_SIZE], now[TIME_SIZE];

	format_now(now);
	make_id(id, name, now);
	return record_set(draft->record, "audit", json_string(id), err);
}

void audit_get_id(const struct entry *sandbox, char id[AUDIT_ID_SIZE])
{
	const char *assigned = record_text(sandbox->record, "audit");

	if (assigned)
		text_copy(id, AUDIT_ID_SIZE, assigned);
	else
		make_id(id, sandbox->name, record_text(sandbox->record, "created") ?: "0");
}

int audit_directory(char path[PATH_MAX], struct error *err)
{
	return store_path(path, err) < 0 ? -1 : store_extend_path(path, DIRECTORY, err);
}

int audit_path(const char *id, char path[PATH_MAX], struct error *err)
{
	char file[NAME_MAX + 1];

	if (strchr(id, '/') || !text_format(file, sizeof(file), "%s" AUDIT_SUFFIX, id))
		return error_set(err, "'%s' cannot be the id of an audit log", id);
	return audit_directory(path, err) < 0 ? -1 : store_extend_path(path, file, err);
}

static int open_or_create(const char *path)
{
	return open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

/* Writers share a lock that excludes nobody: it only shows that they are there. */
int audit_open(struct audit_log *log, const char *id, struct error *err)
{
	char path[PATH_MAX], directory[PATH_MAX];

	if (audit_path(id, path, err) < 0)
		return -1;

	AUTO_CLOSE int fd = open_or_create(path);

	if (fd < 0 && errno == ENOENT) {
		if (audit_directory(directory, err) < 0)
			return -1;
		mkdir(directory, S_IRWXU);
		fd = open_or_create(path);
	}
	if (fd < 0 || fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK }) < 0)
		return error_errno(err, "cannot open the audit log %s", path);
	*log = (struct audit_log){ .fd = take_fd(&fd) };
	return 0;
}

bool audit_has_writer(int fd)
{
	struct flock lock = { .l_type = F_WRLCK };

	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void audit_make_tag(char tag[AUDIT_TAG_SIZE])
{
	unsigned int number;

	random_fill(&number, sizeof(number));
	text_format(tag, AUDIT_TAG_SIZE, "%08x", number);
}

static void compose(struct buf *line, enum audit_source source, const char *event, json_t *members)
{
	static const char *const heading[] = { "version", "time", "source", "event" };
	json_auto_t *owned = members;
	char now[TIME_SIZE];

	format_now(now);
	ARRAY_FOR_EACH(name, heading)
		json_object_del(owned, *name);
	buf_printf(line, AUDIT_RECORD_START "%d,\"time\":\"%s\",\"source\":\"%s\",\"event\":\"%s\"",
		   AUDIT_VERSION, now, source == AUDIT_HOST ? "host" : "guest", event);
	buf_append(line, ",", json_object_size(owned) > 0);
	audit_append_members(line, owned);
	buf_append(line, "}\n", 2);
	line->failed |= !owned;
}

/* The rest of a short write is not sent after it, as another's record may have come between. */
static bool append(struct audit_log *log, const struct buf *line)
{
	return !line->failed && write(log->fd, line->data, line->length) == (ssize_t)line->length;
}

static json_t *describe_loss(const char *what, uint64_t count, const char *reason)
{
	return json_pack("{s:I, s:s, s:o}", "count", (json_int_t)MIN(count, INT64_MAX), "what",
			 what, "reason", audit_text(reason));
}

void audit_own_up(struct audit_log *log)
{
	AUTO_BUF struct buf line = { 0 };

	if (!log->unwritten)
		return;
	compose(&line, AUDIT_HOST, "loss",
		describe_loss("records", log->unwritten, "the log could not be written"));
	if (append(log, &line))
		log->unwritten = 0;
}

size_t audit_write_within(struct audit_log *log, size_t room, enum audit_source source,
			  const char *event, json_t *members)
{
	AUTO_BUF struct buf line = { 0 };

	compose(&line, source, event, members);
	if (log->fd <= 0 || line.length > room)
		return 0;
	audit_own_up(log);
	if (!append(log, &line))
		log->unwritten++;
	return MAX(line.length, 1);
}

void audit_write(struct audit_log *log, enum audit_source source, const char *event,
		 json_t *members)
{
	audit_write_within(log, SIZE_MAX, source, event, members);
}

void audit_write_loss(struct audit_log *log, enum audit_source source, const char *what,
		      uint64_t count, const char *reason)
{
	audit_write(log, source, "loss", describe_loss(what, count, reason));
}

void audit_close(struct audit_log *log)
{
	if (log->fd <= 0)
		return;
	audit_own_up(log);
	if (log->unwritten)
		fputs("hutch: the audit log is missing records: is the host's disk full?\n",
		      stderr);
	close_fd(&log->fd);
}
