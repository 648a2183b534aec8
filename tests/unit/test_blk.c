/* A test that takes a drive runs once on each engine, which `_i` names. */
#include <fcntl.h>
#include <linux/virtio_blk.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"
#include "devices/blk.h"
#include "tests/unit/driver.h"

#define TEST_ENGINES(name) TEST_EACH(name, 2)
#define SECTOR UINT64_C(512)
#define DISK_SIZE (4 * MIB)
#define DISK_SECTORS (DISK_SIZE / SECTOR)
#define UNMAP VIRTIO_BLK_WRITE_ZEROES_FLAG_UNMAP

#define OK VIRTIO_BLK_S_OK
#define IOERR VIRTIO_BLK_S_IOERR
#define UNSUPP VIRTIO_BLK_S_UNSUPP
#define PENDING 0xff

static struct blk_config config = { .id = "data", .path = "disk" };
static struct driver *driver;
static int disk_fd;
static uint8_t model[DISK_SIZE]; /* what the disk should hold */
static uint32_t used_length;	 /* of the last request */

static void fill_disk(int fd, size_t size)
{
	disk_fd = fd;
	unit_fill(model, size, 1);
	ck_assert_int_eq(fd_write_all(fd, model, size), 0);
}

static void create_disk(size_t size)
{
	fill_disk(open(config.path, O_RDWR | O_CREAT | O_EXCL, 0600), size);
}

/* tmpfs can punch holes but cannot zero a range, whatever /tmp can do. */
static void create_disk_on_tmpfs(void)
{
	fill_disk(memfd_create("disk", 0), DISK_SIZE);
	text_format(config.path, sizeof(config.path), "/proc/self/fd/%d", disk_fd);
}

static struct virtio_dev *open_drive(void)
{
	struct virtio_dev *dev = blk_open(&config, NULL, &err);

	ck_assert_msg(dev, "%s", err.message);
	return dev;
}

static void attach(enum blk_engine engine)
{
	config.engine = engine;
	driver = driver_attach(open_drive());
	driver_start(driver, 0);
}

static void start(enum blk_engine engine)
{
	create_disk(DISK_SIZE);
	attach(engine);
}

static void assert_disk_matches_model(void)
{
	static uint8_t contents[DISK_SIZE + 1];

	ck_assert_int_eq(fd_pread_all(disk_fd, contents, sizeof(contents), 0), DISK_SIZE);
	ck_assert(memcmp(contents, model, DISK_SIZE) == 0);
}

static struct stat disk_stat(void)
{
	struct stat info;

	ck_assert_int_eq(fstat(disk_fd, &info), 0);
	return info;
}

static uint64_t capacity(void)
{
	uint64_t sectors;

	driver_read_config(driver, offsetof(struct virtio_blk_config, capacity), &sectors, 8);
	return sectors;
}

static bool has_feature(unsigned int feature)
{
	return virtio_has(driver->mmio.dev, feature);
}

static struct driver_buffer to_device(const void *data, size_t length)
{
	return (struct driver_buffer){ memcpy(driver_alloc(driver, length), data, length), length };
}

static struct driver_buffer from_device(size_t length)
{
	return (struct driver_buffer){ driver_alloc(driver, length), length, true };
}

/* Takes one descriptor of the ring, as Linux does. Returns where the status will be. */
static uint8_t *add(uint32_t type, uint64_t sector, struct driver_buffer data)
{
	struct virtio_blk_outhdr header = { .type = type, .sector = sector };
	uint8_t *status = to_device(&(uint8_t){ PENDING }, 1).data;
	struct vring_desc table[] = {
		{ driver_address(driver, to_device(&header, sizeof(header)).data), sizeof(header),
		  VRING_DESC_F_NEXT, data.data ? 1 : 2 },
		{ data.data ? driver_address(driver, data.data) : 0, data.length,
		  VRING_DESC_F_NEXT | (data.writable ? VRING_DESC_F_WRITE : 0), 2 },
		{ driver_address(driver, status), 1, VRING_DESC_F_WRITE },
	};
	struct driver_buffer indirect = to_device(table, sizeof(table));

	driver->queues[0].ring.desc[driver_add(driver, 0, &indirect, 1)].flags =
		VRING_DESC_F_INDIRECT;
	return status;
}

static void finish(unsigned int count)
{
	driver_kick(driver, 0);
	while (count--)
		used_length = driver_wait_used(driver, 0).len;
}

static uint8_t request(uint32_t type, uint64_t sector, struct driver_buffer data)
{
	uint8_t *status = add(type, sector, data);

	finish(1);
	return *status;
}

static uint8_t erase(uint32_t type, uint64_t sector, uint32_t sectors, uint32_t flags)
{
	struct virtio_blk_discard_write_zeroes range = { sector, sectors, flags };

	return request(type, 0, to_device(&range, sizeof(range)));
}

static uint8_t flush(void)
{
	return request(VIRTIO_BLK_T_FLUSH, 0, (struct driver_buffer){ 0 });
}

static void assert_reads_as_model(uint64_t sector, size_t length)
{
	struct driver_buffer data = from_device(length);

	ck_assert_uint_eq(request(VIRTIO_BLK_T_IN, sector, data), OK);
	ck_assert_uint_eq(used_length, length + 1);
	ck_assert(memcmp(data.data, model + sector * SECTOR, length) == 0);
}

/* New contents for a range of the model. */
static struct driver_buffer change(uint64_t sector, size_t length)
{
	static uint64_t seed = 2;

	unit_fill(model + sector * SECTOR, length, seed++);
	return to_device(model + sector * SECTOR, length);
}

TEST_EACH(test_blk_zeroing_is_held_to_the_bandwidth_limit_and_discarding_is_not, 2)
{
	struct virtio_blk_discard_write_zeroes range = { 0, 8, _i ? UNMAP : 0 };

	config.limits.bytes = (struct bucket_config){ true, 8 * SECTOR, INT64_MAX };
	start(BLK_ENGINE_SYNC);
	ck_assert_uint_eq(erase(VIRTIO_BLK_T_DISCARD, 0, DISK_SECTORS, 0), OK);
	ck_assert_uint_eq(erase(VIRTIO_BLK_T_WRITE_ZEROES, 0, 8, range.flags), OK);

	uint8_t *status = add(VIRTIO_BLK_T_WRITE_ZEROES, 0, to_device(&range, sizeof(range)));

	driver_kick(driver, 0);
	ck_assert_uint_eq(*status, PENDING);
	driver_free(driver);
}

TEST_ENGINES(test_blk_random_requests_match_a_model)
{
	uint64_t seed = 7;

	start(_i);
	for (int i = 0; i < 600; i++) {
		uint32_t sectors = unit_random(&seed) % 100, length = sectors * SECTOR;
		uint64_t sector = unit_random(&seed) % (DISK_SECTORS - sectors + 1);

		if (i % 3 == 0) {
			assert_reads_as_model(sector, length);
			continue;
		}
		if (i % 3 == 1) {
			ck_assert(request(VIRTIO_BLK_T_OUT, sector, change(sector, length)) == OK);
		} else {
			ck_assert(erase(VIRTIO_BLK_T_WRITE_ZEROES, sector, sectors, i % 2) == OK);
			memset(model + sector * SECTOR, 0, length);
		}
		ck_assert_uint_eq(used_length, 1);
	}
	assert_reads_as_model(0, DISK_SIZE);
	assert_disk_matches_model();
	driver_free(driver);
}

TEST_ENGINES(test_blk_accepts_any_framing)
{
	struct driver_buffer buffers[VIRTQ_SIZE_MAX];

	start(_i);
	struct virtio_blk_outhdr *header = driver_alloc(driver, sizeof(*header) + SECTOR);
	uint8_t *reply = driver_alloc(driver, 2 * SECTOR + 1);

	*header = (struct virtio_blk_outhdr){ .type = VIRTIO_BLK_T_OUT, .sector = 5 };
	memcpy(header + 1, change(5, SECTOR).data, SECTOR);
	buffers[0] = (struct driver_buffer){ header, 3 };
	buffers[1] = (struct driver_buffer){ (char *)header + 3, sizeof(*header) - 3 + SECTOR };
	buffers[2] = (struct driver_buffer){ reply, 1, true };
	driver_add(driver, 0, buffers, 3);
	finish(1);
	assert_disk_matches_model();

	/* The longest chain, with the status sharing a buffer with data and an empty one last. */
	header->type = VIRTIO_BLK_T_IN;
	reply[2 * SECTOR] = PENDING;
	buffers[0].length = sizeof(*header);
	for (size_t i = 0; i < 255; i++)
		buffers[i + 1] = (struct driver_buffer){ reply + 4 * i, 4, true };
	buffers[254].length = 2 * SECTOR + 1 - 4 * 253;
	buffers[255].length = 0;
	driver_add(driver, 0, buffers, 256);
	finish(1);
	ck_assert(reply[2 * SECTOR] == OK && memcmp(reply, model + 5 * SECTOR, 2 * SECTOR) == 0);
}

TEST_ENGINES(test_blk_refuses_ranges_outside_the_disk_or_its_sectors)
{
	static const uint64_t sectors[] = { DISK_SECTORS - 1, DISK_SECTORS, BIT(55), UINT64_MAX };

	start(_i);
	ARRAY_FOR_EACH(sector, sectors) {
		ck_assert(request(VIRTIO_BLK_T_IN, *sector, from_device(2 * SECTOR)) == IOERR);
		ck_assert_uint_eq(used_length, 1);
		ck_assert(request(VIRTIO_BLK_T_OUT, *sector, to_device(model, 1024)) == IOERR);
		ck_assert(erase(VIRTIO_BLK_T_DISCARD, *sector, 2, 0) == IOERR);
		ck_assert(erase(VIRTIO_BLK_T_WRITE_ZEROES, *sector, 2, 0) == IOERR);
	}
	ck_assert(request(VIRTIO_BLK_T_IN, 0, from_device(SECTOR - 1)) == IOERR);
	ck_assert(request(VIRTIO_BLK_T_OUT, 1, to_device(model, SECTOR + 1)) == IOERR);
	assert_disk_matches_model();
}

TEST_ENGINES(test_blk_malformed_request_fails_alone)
{
	struct virtio_blk_discard_write_zeroes two[] = { { 0, 1 }, { 1, 1 } };

	start(_i);
	ck_assert(request(VIRTIO_BLK_T_IN, 0, to_device(model, SECTOR)) == IOERR);
	ck_assert(request(VIRTIO_BLK_T_OUT, 0, from_device(SECTOR)) == IOERR);
	ck_assert(request(VIRTIO_BLK_T_GET_ID, 0, from_device(19)) == IOERR);
	ck_assert(request(VIRTIO_BLK_T_DISCARD, 0, to_device(two, 15)) == IOERR);
	ck_assert(request(VIRTIO_BLK_T_DISCARD, 0, to_device(two, sizeof(two))) == IOERR);
	ck_assert(erase(VIRTIO_BLK_T_DISCARD, 0, 1, UNMAP) == UNSUPP);
	ck_assert(erase(VIRTIO_BLK_T_WRITE_ZEROES, 0, 1, UNMAP | 2) == UNSUPP);
	ck_assert(request(99, 0, from_device(SECTOR)) == UNSUPP);

	struct driver_buffer short_header[] = { to_device(model, 15), from_device(1) };

	driver_add(driver, 0, short_header, 2);
	finish(1);
	ck_assert_uint_eq(*(uint8_t *)short_header[1].data, IOERR);
	assert_reads_as_model(0, DISK_SIZE);
}

TEST_ENGINES(test_blk_request_with_no_status_stops_a_device_that_can_still_be_saved)
{
	start(_i);
	struct driver_buffer header = to_device(model, sizeof(struct virtio_blk_outhdr));

	add(VIRTIO_BLK_T_IN, 0, from_device(SECTOR));
	driver_add(driver, 0, &header, 1);
	finish(1);
	driver_migrate(driver, open_drive());
	ck_assert(driver_needs_reset(driver));
	driver_start(driver, 0);
	assert_reads_as_model(0, SECTOR);
}

TEST_ENGINES(test_blk_read_only_drive_never_changes)
{
	config.read_only = true;
	start(_i);
	ck_assert(has_feature(VIRTIO_BLK_F_RO) && !has_feature(VIRTIO_BLK_F_DISCARD) &&
		  !has_feature(VIRTIO_BLK_F_WRITE_ZEROES));
	driver_start(driver, BIT(VIRTIO_BLK_F_RO));
	ck_assert(request(VIRTIO_BLK_T_OUT, 1, to_device(model, SECTOR)) == IOERR);
	ck_assert(erase(VIRTIO_BLK_T_DISCARD, 0, 8, 0) == IOERR);
	ck_assert(erase(VIRTIO_BLK_T_WRITE_ZEROES, 0, 8, 0) == IOERR);
	assert_reads_as_model(0, DISK_SIZE);
}

TEST_ENGINES(test_blk_offers_flush_only_with_writeback)
{
	start(_i);
	ck_assert(!has_feature(VIRTIO_BLK_F_FLUSH));
	driver_free(driver);
	config.cache = BLK_CACHE_WRITEBACK;
	attach(_i);
	ck_assert(has_feature(VIRTIO_BLK_F_FLUSH));
	ck_assert_uint_eq(flush(), OK);
}

/* A regular file of /proc cannot be synced, so an error shows that the host tried to. */
TEST_ENGINES(test_blk_flush_reports_that_the_host_could_not_sync)
{
	config = (struct blk_config){ .path = "/proc/self/comm", .cache = BLK_CACHE_WRITEBACK };
	attach(_i);
	ck_assert_uint_eq(flush(), IOERR);
	ck_assert_uint_eq(request(VIRTIO_BLK_T_OUT, 0, to_device("", 0)), OK);

	/* For a driver that declines to flush, each write syncs. */
	driver_start(driver, BIT(VIRTIO_BLK_F_FLUSH));
	ck_assert_uint_eq(request(VIRTIO_BLK_T_OUT, 0, to_device("", 0)), IOERR);
	ck_assert_uint_eq(request(VIRTIO_BLK_T_IN, 0, from_device(0)), OK);
}

TEST_ENGINES(test_blk_id_names_the_file_and_survives_a_move_to_a_copy)
{
	char expected[VIRTIO_BLK_ID_BYTES + 1] = "";

	start(_i);
	text_format(expected, sizeof(expected), "%ju0%ju", (uintmax_t)disk_stat().st_dev,
		    (uintmax_t)disk_stat().st_ino);
	strcpy(config.path, "copy");
	create_disk(DISK_SIZE);
	for (int generation = 0; generation < 2; generation++) {
		struct driver_buffer id = from_device(VIRTIO_BLK_ID_BYTES);

		memset(id.data, 'x', id.length);
		ck_assert(request(VIRTIO_BLK_T_GET_ID, 0, id) == OK && used_length == 21);
		ck_assert_mem_eq(id.data, expected, id.length);
		driver_migrate(driver, open_drive());
	}
}

TEST_ENGINES(test_blk_frees_host_blocks_only_when_allowed_to)
{
	create_disk_on_tmpfs();
	attach(_i);
	ck_assert(erase(VIRTIO_BLK_T_WRITE_ZEROES, 1, DISK_SECTORS / 2 + 3, 0) == OK);
	memset(model + SECTOR, 0, DISK_SIZE / 2 + 3 * SECTOR);
	assert_disk_matches_model();
	ck_assert_int_eq(disk_stat().st_blocks, DISK_SECTORS);

	ck_assert(erase(VIRTIO_BLK_T_WRITE_ZEROES, 0, DISK_SECTORS / 2, UNMAP) == OK);
	ck_assert_int_eq(disk_stat().st_blocks, DISK_SECTORS / 2);
	ck_assert(erase(VIRTIO_BLK_T_DISCARD, DISK_SECTORS / 2, DISK_SECTORS / 2, 0) == OK);
	ck_assert(disk_stat().st_blocks == 0 && disk_stat().st_size == DISK_SIZE);
}

TEST_ENGINES(test_blk_reaches_past_4_gib_and_bounds_one_erase)
{
	create_disk(0);
	ck_assert_int_eq(ftruncate(disk_fd, 5 * GIB), 0);
	attach(_i);
	uint8_t found[SECTOR];

	ck_assert(request(VIRTIO_BLK_T_OUT, capacity() - 1, change(0, SECTOR)) == OK);
	ck_assert_int_eq(fd_pread_all(disk_fd, found, SECTOR, 5 * GIB - SECTOR), SECTOR);
	ck_assert_mem_eq(found, model, SECTOR);
	ck_assert(erase(VIRTIO_BLK_T_DISCARD, 0, GIB / SECTOR, 0) == OK);
	ck_assert(erase(VIRTIO_BLK_T_DISCARD, 0, GIB / SECTOR + 1, 0) == IOERR);
}

TEST_EACH(test_blk_capacity_is_the_whole_sectors, 4)
{
	size_t size = (size_t[]){ 0, 511, 512, 1535 }[_i];

	create_disk(size);
	attach(BLK_ENGINE_SYNC);
	ck_assert_uint_eq(capacity(), size / SECTOR);
	assert_reads_as_model(0, capacity() * SECTOR);
	ck_assert(request(VIRTIO_BLK_T_OUT, capacity(), to_device(model, SECTOR)) == IOERR);
	ck_assert_int_eq(disk_stat().st_size, size);
}

TEST_EACH(test_blk_opens_only_files_and_block_devices, 2)
{
	static const char *const refusals[][2] = {
		{ "missing", "drive data: cannot open missing: No such file" },
		{ "fifo", "drive data: fifo is neither a regular file nor a block device" },
		{ "/dev/null", "is neither" },
		{ "folder", "folder" },
	};

	ck_assert(mkfifo("fifo", 0600) == 0 && mkdir("folder", 0700) == 0);
	config.read_only = _i;
	ARRAY_FOR_EACH(refusal, refusals) {
		text_copy(config.path, sizeof(config.path), (*refusal)[0]);
		assert_refused(blk_open(&config, NULL, &err) ? 0 : -1, (*refusal)[1]);
	}
}

TEST_ENGINES(test_blk_read_of_a_file_that_was_cut_short_fails)
{
	start(_i);
	ck_assert_int_eq(ftruncate(disk_fd, 3 * SECTOR), 0);
	ck_assert(request(VIRTIO_BLK_T_IN, 2, from_device(2 * SECTOR)) == IOERR);
	assert_reads_as_model(2, SECTOR);
}

TEST_ENGINES(test_blk_write_that_the_host_takes_only_part_of_fails)
{
	start(_i);
	signal(SIGXFSZ, SIG_IGN);
	ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MIB, MIB }), 0);
	ck_assert(request(VIRTIO_BLK_T_OUT, MIB / SECTOR - 1, to_device(model, 1024)) == IOERR);
	ck_assert(request(VIRTIO_BLK_T_OUT, 0, change(0, SECTOR)) == OK);
}

TEST_ENGINES(test_blk_full_queue_completes_on_one_notification)
{
	uint8_t *statuses[VIRTQ_SIZE_MAX];

	start(_i);
	for (size_t i = 0; i < VIRTQ_SIZE_MAX; i++)
		statuses[i] = add(VIRTIO_BLK_T_OUT, 32 * i, change(32 * i, 32 * SECTOR));
	finish(VIRTQ_SIZE_MAX);
	ARRAY_FOR_EACH(status, statuses)
		ck_assert_uint_eq(**status, OK);
	assert_disk_matches_model();
}

TEST_ENGINES(test_blk_same_head_many_times_over_is_served_each_time)
{
	start(_i);
	add(VIRTIO_BLK_T_OUT, 0, change(0, 8 * SECTOR));
	for (int i = 1; i < VIRTQ_SIZE_MAX; i++)
		driver_publish(driver, 0, 0);
	finish(VIRTQ_SIZE_MAX);
	assert_reads_as_model(0, DISK_SIZE);
}

/* One round of the loop: the Async engine has submitted its writes, and reaped none. */
static void leave_writes_in_flight(uint8_t *statuses[VIRTQ_SIZE_MAX])
{
	for (size_t i = 0; i < VIRTQ_SIZE_MAX; i++)
		statuses[i] = add(VIRTIO_BLK_T_OUT, 32 * i, change(32 * i, 32 * SECTOR));
	driver_write(driver, VIRTIO_MMIO_QUEUE_NOTIFY, 0);
	loop_run_once(&driver->loop, 0);
}

TEST_ENGINES(test_blk_saved_with_requests_in_flight_completes_each_once)
{
	uint8_t *statuses[VIRTQ_SIZE_MAX];
	bool seen[VIRTQ_SIZE_MAX] = { 0 };

	start(_i);
	leave_writes_in_flight(statuses);
	driver_migrate(driver, open_drive());
	for (size_t i = 0; i < VIRTQ_SIZE_MAX; i++) {
		uint32_t head = driver_wait_used(driver, 0).id;

		ck_assert(!seen[head] && *statuses[head] == OK);
		seen[head] = true;
	}
	assert_disk_matches_model();
}

TEST_ENGINES(test_blk_touches_no_guest_memory_after_a_reset)
{
	uint8_t *statuses[VIRTQ_SIZE_MAX];

	start(_i);
	leave_writes_in_flight(statuses);
	driver_write(driver, VIRTIO_MMIO_STATUS, 0);
	ck_assert_uint_eq(*statuses[0], OK);

	ck_assert_int_eq(mprotect(driver->mem.host, DRIVER_RAM_SIZE, PROT_NONE), 0);
	driver_kick(driver, 0);
	ck_assert_int_eq(mprotect(driver->mem.host, DRIVER_RAM_SIZE, PROT_READ | PROT_WRITE), 0);
	driver_start(driver, 0);
	assert_reads_as_model(0, SECTOR);
}

static size_t resident_pages(void *allocation)
{
	size_t page_size = (size_t)getpagesize(), count = 0;
	char *page = (char *)allocation - (uintptr_t)allocation % page_size;
	unsigned char resident;

	for (; page < (char *)allocation + malloc_usable_size(allocation); page += page_size) {
		ck_assert_int_eq(mincore(page, page_size, &resident), 0);
		count += resident & 1;
	}
	return count;
}

TEST(test_blk_pool_is_touched_only_as_deep_as_the_guest_queues)
{
	ck_assert_int_eq(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
	start(BLK_ENGINE_ASYNC);
	for (int i = 0; i < VIRTQ_SIZE_MAX; i++)
		assert_reads_as_model(i, SECTOR);
	ck_assert_uint_le(resident_pages(driver->mmio.dev), 8);
}

TEST(test_blk_state_is_refused_by_a_smaller_disk)
{
	AUTO_BUF struct buf state = { 0 };

	start(BLK_ENGINE_SYNC);
	virtio_mmio_save(&driver->mmio, &state);
	driver_free(driver);
	ck_assert_int_eq(ftruncate(disk_fd, SECTOR), 0);
	driver = driver_attach(open_drive());
	assert_refused(virtio_mmio_load(&driver->mmio,
					(struct state_reader){ state.data, state.length }, &err),
		       "drive data: its file has shrunk from 8192 sectors to 1");
}
