/* The writers of the audit log, read back by its reader. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/path.h"
#include "base/text.h"
#include "sandbox/audit/command.h"
#include "sandbox/audit/processes.h"
#include "sandbox/audit/reader.h"
#include "sandbox/audit/services.h"
#include "sandbox/audit/timeline.h"
#include "sandbox/record.h"
#include "tests/unit/unit.h"

#define ID "box@1"

static char home[] = "/tmp/hutch-audit-XXXXXX";
static struct audit_trail trail;
static struct audit_processes processes;

static void open_log(void)
{
	ck_assert(mkdtemp(home));
	setenv("HUTCH_HOME", home, true);
	assert_ok(audit_open(&trail.log, ID, &err));
}

static uint64_t log_size(void)
{
	struct stat status;

	ck_assert(fstat(trail.log.fd, &status) == 0);
	return (uint64_t)status.st_size;
}

/* Returns the records, and removes the store. */
static json_t *read_log(void)
{
	AUTO_AUDIT_READER struct audit_reader reader = { trail.log.fd };
	json_t *records = json_array(), *record;

	path_remove_tree(home);
	lseek(reader.fd, 0, SEEK_SET);
	while (audit_read(&reader, true, &record, &err) == 0 && record)
		json_array_append_new(records, record);
	return records;
}

/* Over the records of an event: of a member, or with NULL their number. */
static uint64_t sum(const json_t *records, const char *event, const char *member)
{
	uint64_t total = 0;

	for (size_t i = 0; i < json_array_size(records); i++) {
		const json_t *record = json_array_get(records, i);

		if (text_equal(record_text(record, "event"), event))
			total += member ? record_number(record, member) : 1;
	}
	return total;
}

static void take(enum agent_frame type, const void *payload, size_t length)
{
	ck_assert(audit_processes_take(&processes, &trail,
				       &(struct frame){ type, (uint32_t)length, payload }));
}

static void take_word(enum agent_frame type, uint32_t word)
{
	take(type, &word, sizeof(word));
}

/* Undoes audit_bytes(), as docs/audit.md says to. */
static void recover(struct buf *bytes, const json_t *string)
{
	const uint8_t *at = (const uint8_t *)json_string_value(string);

	for (const uint8_t *end = at + json_string_length(string); at < end; at++) {
		bool stands_in = at[0] == 0xee && at[1] >= 0xbe;

		buf_append_le(bytes, stands_in ? at[1] << 6 | (at[2] & 0x3f) : *at, 1);
		at += stands_in ? 2 : 0;
	}
}

TEST(test_any_bytes_come_back_whole_and_are_printed_as_plain_ascii)
{
	static const char tricky[] =
		"\n" AUDIT_RECORD_START "1}\0\x7f\xee\xbe\x80\xed\xa0\x80\xc0\x80";
	static uint8_t text[256 * KIB];
	AUTO_BUF struct buf recovered = { 0 };
	AUTO_BUF struct buf shown = { 0 };

	open_log();
	unit_fill(text, sizeof(text), 1);
	memcpy(text, tricky, sizeof(tricky));
	audit_write(&trail.log, AUDIT_GUEST, "output",
		    json_pack("{s:o, s:o, s:s}", "text", audit_bytes(text, sizeof(text)), "stream",
			      audit_bytes(text, sizeof(text)), "source", "host"));

	json_auto_t *records = read_log();
	json_t *record = json_array_get(records, 0);

	ck_assert_uint_eq(json_array_size(records), 1);
	ck_assert_str_eq(record_text(record, "source"), "guest");
	recover(&recovered, json_object_get(record, "text"));
	ck_assert(recovered.length == sizeof(text) && !memcmp(recovered.data, text, sizeof(text)));

	audit_append_json(&shown, record);
	audit_append_timeline(&shown, record);
	for (size_t i = 0; i + 1 < shown.length; i++)
		if (shown.data[i] == '\n' ? shown.data[i + 1] != ' ' :
					    shown.data[i] < ' ' || shown.data[i] > '~')
			ck_abort_msg("byte %zu is %#x", i, shown.data[i]);
}

TEST(test_json_of_every_type_reads_back_the_same)
{
	static const char source[] =
		"{\"a\\\"\\u007f\":[-9223372036854775808,-1.2345678901234567e-300,"
		"true,false,null,{},[]],\"\":\"\\\\\\b\\u0000\\uffff\\udbff\\udfff\"}";
	json_auto_t *value = json_loads(source, JSON_ALLOW_NUL, NULL);
	AUTO_BUF struct buf text = { 0 };

	audit_append_json(&text, value);

	json_auto_t *again = json_loadb((char *)text.data, text.length, JSON_ALLOW_NUL, NULL);

	ck_assert(json_equal(value, again));
}

static _Noreturn void write_records(int count)
{
	static char text[20000];
	struct audit_log log;

	if (audit_open(&log, ID, &err) < 0)
		_exit(EXIT_FAILURE);
	memset(text, 'x', sizeof(text));
	for (int i = 0; i < count; i++)
		audit_write(&log, AUDIT_HOST, "whole",
			    json_pack("{s:o}", "text", audit_bytes(text, i * 97 % sizeof(text))));
	_exit(EXIT_SUCCESS);
}

TEST(test_writers_at_once_lose_nothing_to_each_other_or_to_torn_records)
{
	static const char torn[] = AUDIT_RECORD_START "1,\"time\":\"2026";

	open_log();
	for (int i = 0; i < 4; i++) {
		if (fork() == 0)
			write_records(200);
		ck_assert(write(trail.log.fd, torn, strlen(torn)) > 0);
	}
	while (wait(NULL) > 0)
		continue;

	json_auto_t *records = read_log();

	ck_assert_uint_eq(sum(records, "whole", NULL), 800);
	ck_assert_uint_eq(sum(records, "loss", "count"), 4);
}

TEST(test_records_that_the_disk_refuses_are_counted_once_it_has_room)
{
	struct rlimit before;

	open_log();
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, before.rlim_max });
	for (int i = 0; i < 3; i++)
		audit_write(&trail.log, AUDIT_HOST, "refused", json_object());
	setrlimit(RLIMIT_FSIZE, &before);
	audit_write(&trail.log, AUDIT_HOST, "taken", json_object());

	json_auto_t *records = read_log();

	ck_assert_uint_eq(json_array_size(records), 2);
	ck_assert_uint_eq(sum(records, "loss", "count"), 3);
}

TEST(test_flood_is_bounded_and_counted_and_hides_nothing_else)
{
	char path[2000];

	open_log();
	memset(path, 'x', sizeof(path) - 1);
	path[sizeof(path) - 1] = '\0';
	for (int i = 0; i < 5000; i++)
		audit_file(&trail, FILES_REFUSED_HIDDEN, path, NULL);
	ck_assert_uint_lt(log_size(), 4 * MIB + 4 * KIB);
	for (int i = 0; i < 5000; i++) {
		text_format(path, 6, "%05d", i);
		path[5] = 'x';
		audit_file(&trail, FILES_REFUSED_HIDDEN, path, NULL);
	}
	/* These take up what room is too little for a long path. */
	for (int i = 0; i < 100; i++)
		audit_file(&trail, FILES_REFUSED, (char[]){ (char)(i + 1), '\0' }, NULL);
	audit_file(&trail, FILES_WRITTEN, path, NULL);
	audit_connection(&trail, &(struct gateway_report){ GATEWAY_DENIED_HOST, 443 });
	audit_connection(&trail, &(struct gateway_report){ GATEWAY_CONNECTED, 443 });
	audit_trail_settle(&trail);
	ck_assert_uint_lt(log_size(), 8 * MIB + 8 * KIB);

	json_auto_t *records = read_log();

	ck_assert_uint_eq(sum(records, "file_denied", NULL) + sum(records, "loss", "count"), 10100);
	ck_assert_uint_lt(sum(records, "loss", NULL), 20);
	ck_assert(sum(records, "denied", NULL) && sum(records, "file", NULL) &&
		  sum(records, "connected", NULL));
}

TEST(test_gaps_in_the_guests_count_are_losses_and_cannot_be_a_flood)
{
	open_log();
	take_word(AGENT_STARTED, UINT32_MAX);
	take_word(AGENT_TRACE_FORK, 7);
	take_word(AGENT_TRACE_COUNT, 0);
	/* A new stream, after a restore, with a count that is behind. */
	take_word(AGENT_STARTED, 5);
	for (uint32_t count = 1; count <= 10000; count++)
		take_word(AGENT_TRACE_COUNT, count);
	audit_trail_settle(&trail);
	ck_assert(!audit_processes_take(&processes, &trail, &(struct frame){ AGENT_STDOUT }));

	json_auto_t *records = read_log();

	ck_assert_uint_eq(sum(records, "loss", "count"), 10000);
	ck_assert_uint_lt(sum(records, "loss", NULL), 20);
}

TEST(test_endless_arguments_are_cut_and_marked)
{
	static const uint8_t nuls[FRAME_PAYLOAD_MAX];

	open_log();
	for (int i = 0; i < 100; i++)
		take(AGENT_TRACE_TEXT, nuls, sizeof(nuls));
	ck_assert_uint_le(processes.text.length, AUDIT_PROCESS_TEXT_MAX);
	take(AGENT_TRACE_EXEC, nuls, 0);
	take(AGENT_TRACE_EXEC, nuls, 0);
	take(AGENT_TRACE_FORK, nuls, 0);

	json_auto_t *records = read_log();
	const json_t *argv = json_object_get(json_array_get(records, 0), "argv");

	ck_assert_uint_eq(json_array_size(records), 3);
	ck_assert_uint_eq(json_array_size(argv), AUDIT_PROCESS_ARGUMENTS_MAX);
	ck_assert_uint_eq(sum(records, "process", "cut_bytes"),
			  100 * sizeof(nuls) - 1 - AUDIT_PROCESS_ARGUMENTS_MAX);
}

TEST(test_output_that_changes_stream_at_every_byte_is_still_capped)
{
	struct audit_command audit;
	struct loop loop;

	open_log();
	assert_ok(loop_init(&loop, &err));
	assert_ok(audit_command_begin(&audit, ID, &loop, &(struct relay_command){ 0 }, &err));
	for (int i = 0; i < 100000; i++)
		audit.observer.output(&audit.observer, AGENT_STDOUT + i % 2, "x", 1);
	audit_command_end(&audit, (struct relay_result){ RELAY_EXITED }, 0, "");
	ck_assert_uint_lt(log_size(), 2 * AUDIT_OUTPUT_MAX);

	json_auto_t *records = read_log();

	/* The last record of output has only the mark. */
	ck_assert_uint_eq(sum(records, "output", NULL) - 1 + sum(records, "exit", "cut_bytes"),
			  100000);
}
