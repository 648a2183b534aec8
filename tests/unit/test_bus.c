#include "tests/unit/unit.h"
#include "vmm/bus.h"

static uint64_t written_at = UINT64_MAX, written;

static uint64_t read_offset(struct io_device *io, uint64_t offset, unsigned int size)
{
	return 0xccbbaa00 | offset;
}

static void note_write(struct io_device *io, uint64_t offset, unsigned int size, uint64_t value)
{
	written_at = offset;
	written = value;
}

static struct io_device device = { read_offset, note_write };
static struct io_device write_only = { NULL, note_write };

static struct bus make_bus(void)
{
	struct bus bus = { 0 };

	bus_add(&bus, 0x100, 8, &device);
	bus_add(&bus, 0x108, 8, &write_only);
	return bus;
}

TEST(test_bus_hands_a_device_its_offset_and_only_the_bytes_accessed)
{
	struct bus bus = make_bus();
	uint8_t data[4] = { 1, 2, 3, 4 };

	bus_access(&bus, 0x10e, data, 2, true);
	ck_assert(written_at == 6 && written == 0x0201);
	bus_access(&bus, 0x105, data, 2, false);
	ck_assert_mem_eq(data, "\x05\xaa\3\4", 4);
}

static const uint64_t outside[] = { 0, 0xfe, 0x106, 0x10e, 0x110, UINT64_MAX };

TEST_EACH(test_bus_reads_zeroes_and_drops_writes_that_no_one_device_holds, ARRAY_SIZE(outside))
{
	struct bus bus = make_bus();
	uint32_t data = UINT32_MAX;

	bus_access(&bus, outside[_i], &data, sizeof(data), true);
	ck_assert_uint_eq(written_at, UINT64_MAX);
	bus_access(&bus, outside[_i], &data, sizeof(data), false);
	ck_assert_uint_eq(data, 0);
}
