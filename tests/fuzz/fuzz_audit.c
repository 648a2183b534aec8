/* Each step is a frame of the guest's reports of processes; or after type 0, damage to the log. */
#include <fcntl.h>

#include "base/text.h"
#include "sandbox/audit/processes.h"
#include "sandbox/audit/reader.h"
#include "sandbox/audit/timeline.h"
#include "sandbox/record.h"
#include "tests/fuzz/fuzz.h"

static void check_timeline(json_t *record)
{
	AUTO_BUF struct buf shown = { 0 };

	audit_append_timeline(&shown, record);
	for (size_t i = 0; i + 1 < shown.length; i++)
		ck_assert(shown.data[i] == '\n' ? shown.data[i + 1] == ' ' :
						  shown.data[i] >= ' ' && shown.data[i] <= '~');
}

static void read_back(int fd, bool is_damaged)
{
	AUTO_AUDIT_READER struct audit_reader reader = { fd };
	json_t *record;

	lseek(fd, 0, SEEK_SET);
	while (succeeds(audit_read(&reader, true, &record, &err)) && record) {
		ck_assert(is_damaged || text_equal(record_text(record, "source"), "guest"));
		check_timeline(record);
		json_decref(record);
	}
}

void fuzz_one(struct input in)
{
	AUTO_CLOSE int fd = open("log", O_RDWR | O_APPEND | O_CREAT, 0600);
	struct audit_trail trail = { .log.fd = fd };
	struct audit_processes processes = { 0 };
	bool is_damaged = false;

	ck_assert(fd > 0);
	for (struct input step; take_step(&in, &step);) {
		uint8_t type = take_u8(&step);
		AUTO_FREE uint8_t *payload = input_copy(step);
		struct frame frame = { type, (uint32_t)step.left, payload };

		is_damaged |= !type;
		if (!type)
			ck_assert(write(fd, payload, step.left) >= 0);
		else if (!audit_processes_take(&processes, &trail, &frame))
			break;
	}
	audit_processes_drop_text(&processes);
	read_back(fd, is_damaged);
}
