/*
 * Reads or writes the first drive, whose size is a power of two, as a program does with O_DIRECT.
 * An operation takes as many requests as the device's limit on buffers makes necessary.
 */
#include <linux/virtio_blk.h>

#include "tests/bare/load/load.h"

#define DEPTH_MAX 64
#define SECTOR_SIZE 512

/* The commands' arguments. */
struct shape {
	uint64_t count;
	uint64_t depth;	     /* operations in flight */
	uint64_t size;	     /* of an operation, a power of two */
	uint64_t piece_size; /* of each of its buffers, no two of which are adjacent */
	uint64_t is_random;
};

struct operation {
	uint8_t *memory;
	uint64_t position;
	uint64_t submitted, completed; /* bytes */
	uint64_t begun;
};

struct request {
	struct virtio_blk_outhdr header;
	uint8_t status;
	uint64_t size;
	struct operation *operation;
	struct request *next_idle;
};

static struct drive {
	struct ring *ring;
	struct shape shape;
	uint32_t type;
	uint64_t size;
	uint32_t pieces_max; /* in a request */
	uint64_t operations_begun;
	struct operation operations[DEPTH_MAX], *idle[DEPTH_MAX];
	unsigned int idle_count;
	struct request requests[RING_SIZE], *idle_requests;
} * drive;

static void open_drive(struct shape shape)
{
	volatile uint32_t *registers = virtio_find(VIRTIO_ID_BLOCK, 0);
	uint32_t features = virtio_negotiate(registers, RING_FEATURES | BIT(VIRTIO_BLK_F_SEG_MAX) |
								BIT(VIRTIO_BLK_F_FLUSH));

	if (shape.depth > DEPTH_MAX)
		fail("the load is too deep");
	drive = load_allocate(sizeof(*drive));
	drive->shape = shape;
	drive->size = (uint64_t)SECTOR_SIZE *
		      virtio_config(registers, offsetof(struct virtio_blk_config, capacity));
	drive->pieces_max = 1;
	if (features & BIT(VIRTIO_BLK_F_SEG_MAX))
		drive->pieces_max =
			MIN(RING_SIZE - 2,
			    virtio_config(registers, offsetof(struct virtio_blk_config, seg_max)));
	for (; drive->idle_count < shape.depth; drive->idle_count++) {
		drive->idle[drive->idle_count] = &drive->operations[drive->idle_count];
		drive->idle[drive->idle_count]->memory = load_allocate(2 * shape.size);
	}
	ARRAY_FOR_EACH(request, drive->requests) {
		request->next_idle = drive->idle_requests;
		drive->idle_requests = request;
	}
	drive->ring = ring_open(registers, 0, features);
	virtio_start(registers);
}

static uint8_t *piece_at(const struct operation *operation, uint64_t offset)
{
	return operation->memory + 2 * offset;
}

static struct operation *begin_operation(void)
{
	struct operation *operation = drive->idle[--drive->idle_count];
	uint64_t place = disk_place(drive->operations_begun++, drive->size / drive->shape.size,
				    drive->shape.is_random);

	*operation = (struct operation){ operation->memory, place * drive->shape.size };
	if (drive->type == VIRTIO_BLK_T_OUT)
		for (uint64_t at = 0; at < drive->shape.size; at += drive->shape.piece_size)
			stamp(piece_at(operation, at), operation->position + at,
			      drive->shape.piece_size);
	operation->begun = arch_ticks();
	return operation;
}

static void end_operation(struct operation *operation)
{
	load_record(operation->begun);
	if (drive->type == VIRTIO_BLK_T_IN)
		for (uint64_t at = 0; at < drive->shape.size; at += drive->shape.piece_size)
			if (!is_stamped(piece_at(operation, at), operation->position + at,
					drive->shape.piece_size))
				fail("the wrong data was read");
	drive->idle[drive->idle_count++] = operation;
}

/* False if the ring has no room for the operation's next request. */
static bool add_request(struct operation *operation)
{
	uint64_t piece_size = drive->shape.piece_size;
	uint64_t pieces =
		MIN((drive->shape.size - operation->submitted) / piece_size, drive->pieces_max);
	struct request *request = drive->idle_requests;
	struct buffer buffers[RING_SIZE];

	if (!ring_has_room(drive->ring, pieces + 2))
		return false;
	drive->idle_requests = request->next_idle;
	*request = (struct request){
		.header.type = drive->type,
		.header.sector = (operation->position + operation->submitted) / SECTOR_SIZE,
		.status = UINT8_MAX,
		.size = pieces * piece_size,
		.operation = operation,
	};
	buffers[0] = BUFFER_OUT(request->header);
	for (uint64_t i = 1; i <= pieces; i++, operation->submitted += piece_size)
		buffers[i] = (struct buffer){ (uintptr_t)piece_at(operation, operation->submitted),
					      piece_size, drive->type == VIRTIO_BLK_T_IN };
	buffers[pieces + 1] = BUFFER_IN(request->status);
	ring_add(drive->ring, buffers, pieces + 2, request);
	return true;
}

static void take_completions(void)
{
	struct request *request;
	uint32_t written;

	while ((request = ring_take(drive->ring, &written))) {
		if (request->status != VIRTIO_BLK_S_OK)
			fail("a request failed");
		request->operation->completed += request->size;
		if (request->operation->completed == drive->shape.size)
			end_operation(request->operation);
		request->next_idle = drive->idle_requests;
		drive->idle_requests = request;
	}
	ring_arm(drive->ring);
}

static void run(uint32_t type, const uint64_t *arguments)
{
	struct shape shape = *(const struct shape *)arguments;
	struct operation *unsent = NULL;

	if (!drive)
		open_drive(shape);
	drive->type = type;
	load_begin();
	while (shape.count || drive->idle_count < shape.depth) {
		if (!unsent && shape.count && drive->idle_count) {
			unsent = begin_operation();
			shape.count--;
		}
		while (unsent && add_request(unsent))
			if (unsent->submitted == shape.size)
				unsent = NULL;
		ring_kick(drive->ring);
		take_completions();
	}
	load_report();
}

static void load_reads(const uint64_t *arguments)
{
	run(VIRTIO_BLK_T_IN, arguments);
}

static void load_writes(const uint64_t *arguments)
{
	run(VIRTIO_BLK_T_OUT, arguments);
}

const struct command blk_loads[] = {
	{ "load-read", 5, load_reads },
	{ "load-write", 5, load_writes },
	{ 0 },
};
