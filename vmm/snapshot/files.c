#include "vmm/snapshot/files.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text_list.h"
#include "vmm/snapshot/memory_file.h"
#include "vmm/snapshot/stamps.h"

/* Going past the limit would raise SIGXFSZ, which ends the monitor. */
static int check_size_limit(uint64_t size, struct error *err)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
		return error_set(err,
				 "File too large: %ju bytes exceed this process's limit of %ju",
				 (uintmax_t)size, (uintmax_t)limit.rlim_cur);
	return 0;
}

/* Only a file that nobody else has open can be leased. Where none can, there is no telling. */
static bool is_open_elsewhere(int fd)
{
	/* Whoever opens it during the lease sends us a signal, and SIGIO would be fatal. */
	fcntl(fd, F_SETSIG, SIGURG);
	if (fcntl(fd, F_SETLEASE, F_WRLCK) < 0)
		return errno == EAGAIN;
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return false;
}

/* A state file that has another name stays there as it is, and still needs its memory. */
static bool is_linked_pair(const char *state_path, const struct stat *memory)
{
	struct stat state;

	return memory->st_nlink > 1 && stat(state_path, &state) == 0 && state.st_nlink > 1 &&
	       state.st_size;
}

static int open_memory(struct snapshot_files *files, const struct snapshot_target *target,
		       uint64_t size, struct error *err)
{
	const char *path = target->memory_path;
	struct stat info;

	if (check_size_limit(size, err) < 0)
		return -1;
	if (target->type == SNAPSHOT_FULL || stat(path, &info) < 0 || !S_ISREG(info.st_mode) ||
	    (uint64_t)info.st_size != size)
		return staged_open(&files->memory, path, err);

	files->base_fd = open(path, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (files->base_fd < 0)
		return error_errno(err, "cannot merge a diff into %s", path);
	/* Whatever depends on the file would see the change, so the diff goes onto a copy. */
	if (is_linked_pair(target->state_path, &info) || is_open_elsewhere(files->base_fd) ||
	    flock(files->base_fd, LOCK_EX | LOCK_NB) < 0)
		return staged_open(&files->memory, path, err);
	return 0;
}

int snapshot_files_open(struct snapshot_files *files, const struct snapshot_target *target,
			uint64_t memory_size, struct error *err)
{
	files->state.state = files->memory.state = STAGED_CLOSED;
	files->base_fd = -1;
	if (path_is_same(target->state_path, target->memory_path))
		return error_set(err, "snapshot_path and mem_file_path are the same file");
	if (staged_open(&files->state, target->state_path, err) < 0)
		return error_prefix(err, "snapshot_path");
	if (target->memory_path[0] && open_memory(files, target, memory_size, err) < 0)
		return error_prefix(err, "mem_file_path");
	return 0;
}

static bool drive_has_file(const struct blk_config *drive, const char *path)
{
	TEXT_LIST_FOR_EACH(layer, &drive->layers)
		if (path_is_same(layer, path))
			return true;
	return path_is_same(drive->path, path);
}

static int check_apart(const char *path, const struct snapshot_target *target,
		       const struct vm_spec *spec, struct error *err)
{
	if (path_is_same(spec->boot.kernel_path, path) ||
	    path_is_same(spec->boot.initrd_path, path))
		return error_set(err, "%s is the machine's kernel or initrd", path);
	for (unsigned int i = 0; i < spec->device_count; i++) {
		const struct device_config *config = &spec->devices[i]->config;

		if (config->kind != DEVICE_BLK)
			continue;

		const char *top_layer = snapshot_new_top_layer(target, config->blk.id);

		if (drive_has_file(&config->blk, path) ||
		    (top_layer && path_is_same(top_layer, path)))
			return error_set(err, "%s is a file of drive %s", path, config->blk.id);
	}
	return 0;
}

int snapshot_files_check_apart(const struct snapshot_target *target, const struct vm_spec *spec,
			       struct error *err)
{
	if (check_apart(target->state_path, target, spec, err) < 0)
		return error_prefix(err, "snapshot_path");
	if (target->memory_path[0] && check_apart(target->memory_path, target, spec, err) < 0)
		return error_prefix(err, "mem_file_path");
	return 0;
}

/* From the first write to the last the stamp is wrong, so no state file loads a half-done merge. */
static int merge_in_place(int fd, const struct snapshot_contents *contents)
{
	uint64_t offset = contents->stamp_offset;
	const uint8_t *page = contents->ram->mem.host + offset;
	uint8_t near_miss[STAMP_SIZE];

	memcpy(near_miss, page, STAMP_SIZE);
	near_miss[STAMP_SIZE - 1] ^= 1;
	if (fd_pwrite_all(fd, near_miss, STAMP_SIZE, offset) < 0 || fdatasync(fd) < 0 ||
	    memory_file_write_diff(fd, contents->ram, contents->dirty, offset) < 0 ||
	    fdatasync(fd) < 0 || fd_pwrite_all(fd, page, GUEST_PAGE_SIZE, offset) < 0)
		return -1;
	return fsync(fd);
}

/* If an earlier save in this pause took the dirty pages, the stamp must not go in without them. */
static bool holds_stamp(const struct snapshot_contents *contents)
{
	uint64_t page = contents->stamp_offset / GUEST_PAGE_SIZE;

	return !contents->dirty || contents->dirty[page / 64] & BIT(page % 64);
}

static int write_memory(const struct snapshot_files *files, enum snapshot_type type,
			const struct snapshot_contents *contents)
{
	const struct ram *ram = contents->ram;
	bool in_place = files->memory.state == STAGED_CLOSED;
	int fd = in_place ? files->base_fd : files->memory.fd;

	if (in_place && holds_stamp(contents))
		return merge_in_place(fd, contents);
	if (!in_place && (ftruncate(fd, (off_t)ram->mem.size) < 0 ||
			  (files->base_fd >= 0 && memory_file_copy(fd, files->base_fd) < 0)))
		return -1;

	int result = type == SNAPSHOT_FULL ?
			     memory_file_write_full(fd, ram) :
			     memory_file_write_diff(fd, ram, contents->dirty, UINT64_MAX);

	return result < 0 ? -1 : fsync(fd);
}

/* The state goes first, so that it exists by the time that a merge has changed the old memory. */
int snapshot_files_write(const struct snapshot_files *files, const struct snapshot_target *target,
			 const struct snapshot_contents *contents, struct error *err)
{
	if (check_size_limit(contents->state.length, err) < 0)
		return error_prefix(err, "cannot write state file %s", target->state_path);
	if (fd_write_all(files->state.fd, contents->state.data, contents->state.length) < 0 ||
	    fsync(files->state.fd) < 0)
		return error_errno(err, "cannot write state file %s", target->state_path);
	if (target->memory_path[0] && write_memory(files, target->type, contents) < 0)
		return error_errno(err, "cannot write memory file %s", target->memory_path);
	return 0;
}

int snapshot_files_commit(struct snapshot_files *files, struct error *err)
{
	if (staged_commit(&files->memory, err) < 0)
		return -1;
	if (staged_commit(&files->state, err) == 0)
		return 0;
	/* It is now the only state that fits the memory. */
	staged_keep(&files->state);
	return error_prefix(err, "the memory is saved and its state is in %s" STAGED_SUFFIX,
			    files->state.path);
}

void snapshot_files_close(struct snapshot_files *files)
{
	staged_close(&files->state);
	staged_close(&files->memory);
	close_fd(&files->base_fd);
}
