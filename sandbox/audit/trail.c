#include "sandbox/audit/trail.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/crc32.h"

#define PROCESSES_BUDGET (128 * MIB)
#define FILES_BUDGET (64 * MIB)
#define CONNECTIONS_BUDGET (32 * MIB)
#define DENIALS_BUDGET (8 * MIB)
#define RESERVE_SIZE (16 * KIB)

static const struct {
	const char *name;
	enum audit_source source;
	uint64_t budget_bytes;
} kinds[] = {
	[AUDIT_PROCESSES] = { "processes", AUDIT_GUEST, PROCESSES_BUDGET },
	[AUDIT_CONNECTIONS] = { "connections", AUDIT_HOST, CONNECTIONS_BUDGET },
	[AUDIT_DENIALS] = { "denials", AUDIT_HOST, DENIALS_BUDGET },
	[AUDIT_FILES] = { "files", AUDIT_HOST, FILES_BUDGET },
	[AUDIT_FILE_DENIALS] = { "file_denials", AUDIT_HOST, DENIALS_BUDGET },
};

/* A file system that cannot set room aside is no reason to refuse a sandbox. */
static int reserve_room(const char *directory)
{
	AUTO_CLOSE int fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR);

	return fd >= 0 && fallocate(fd, 0, 0, RESERVE_SIZE) == 0 ? take_fd(&fd) : -1;
}

int audit_trail_open(struct audit_trail *trail, const struct entry *sandbox, struct error *err)
{
	char id[AUDIT_ID_SIZE], directory[PATH_MAX];

	audit_get_id(sandbox, id);
	if (audit_directory(directory, err) < 0 || audit_open(&trail->log, id, err) < 0)
		return -1;
	trail->reserve_fd = reserve_room(directory);
	return 0;
}

static void record_loss(struct audit_trail *trail, enum audit_kind kind, struct audit_loss *loss)
{
	bool was_missed = loss == &trail->budgets[kind].missed;

	if (loss->count == loss->recorded)
		return;
	audit_write_loss(&trail->log, was_missed ? kinds[kind].source : AUDIT_HOST,
			 kinds[kind].name, loss->count - loss->recorded,
			 was_missed ? "not reported" : "over budget");
	loss->recorded = loss->count;
}

static void count_loss(struct audit_trail *trail, enum audit_kind kind, struct audit_loss *loss,
		       uint32_t count)
{
	loss->count = MIN(loss->count + count, INT64_MAX);
	if (loss->count >= 2 * loss->recorded)
		record_loss(trail, kind, loss);
}

/* Whether it is new. */
static bool note_subject(struct audit_budget *budget, const char *subject)
{
	uint64_t bit = crc32_update(0, subject, strlen(subject)) % AUDIT_SUBJECT_BITS;
	uint8_t *byte = &budget->subjects[bit / CHAR_BIT], before = *byte;

	*byte |= BIT(bit % CHAR_BIT);
	return *byte != before;
}

void audit_trail_write(struct audit_trail *trail, enum audit_kind kind, const char *subject,
		       const char *event, json_t *members)
{
	struct audit_budget *budget = &trail->budgets[kind];
	uint64_t limit = kinds[kind].budget_bytes / (note_subject(budget, subject) ? 1 : 2);
	size_t size = audit_write_within(&trail->log, limit - MIN(limit, budget->spent_bytes),
					 kinds[kind].source, event, members);

	budget->spent_bytes += size;
	if (!size)
		count_loss(trail, kind, &budget->over_budget, 1);
}

void audit_trail_miss(struct audit_trail *trail, enum audit_kind kind, uint32_t count)
{
	count_loss(trail, kind, &trail->budgets[kind].missed, count);
}

void audit_trail_settle(struct audit_trail *trail)
{
	for (enum audit_kind kind = 0; kind < AUDIT_KIND_COUNT; kind++) {
		record_loss(trail, kind, &trail->budgets[kind].over_budget);
		record_loss(trail, kind, &trail->budgets[kind].missed);
	}
	audit_own_up(&trail->log);
}

void audit_trail_wind_up(struct audit_trail *trail)
{
	if (trail->reserve_fd > 0)
		close_fd(&trail->reserve_fd);
	audit_trail_settle(trail);
}
