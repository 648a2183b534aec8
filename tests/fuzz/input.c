#include <fcntl.h>
#include <sys/uio.h>

#include "base/fd.h"
#include "tests/fuzz/fuzz.h"

struct input take_bytes(struct input *in, size_t length)
{
	struct input taken = { in->data, MIN(length, in->left) };

	in->data += taken.left;
	in->left -= taken.left;
	return taken;
}

uint64_t take_uint(struct input *in, size_t size)
{
	struct input bytes = take_bytes(in, size);
	uint64_t value = 0;

	memcpy(&value, bytes.data, bytes.left);
	return value;
}

struct input next_step(struct input *in)
{
	const uint8_t *end = memmem(in->data, in->left, STEP_SEPARATOR, strlen(STEP_SEPARATOR));
	struct input step = take_bytes(in, end ? (size_t)(end - in->data) : in->left);

	take_bytes(in, strlen(STEP_SEPARATOR));
	return step;
}

bool take_step(struct input *in, struct input *step)
{
	if (!in->left)
		return false;
	*step = next_step(in);
	return true;
}

void *input_copy(struct input in)
{
	void *copy = malloc(in.left);

	ck_assert(copy);
	return memcpy(copy, in.data, in.left);
}

char *input_text(struct input in)
{
	char *text = calloc(1, in.left + 1);

	ck_assert(text);
	return memcpy(text, in.data, in.left);
}

void input_damage(struct input in, void *data, size_t length)
{
	while (length && in.left) {
		size_t offset = take_u16(&in) % length;

		((uint8_t *)data)[offset] = take_u8(&in);
	}
}

void input_to_file(struct input in, const char *path)
{
	unlink(path);

	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	ck_assert_msg(fd_write_all(fd, in.data, in.left) == 0, "%s: %s", path, strerror(errno));
}

void input_send_frame(struct input in, int fd)
{
	uint32_t header[] = { take_u8(&in), 0 };
	struct iovec parts[] = { { header, header[0] ? sizeof(header) : 0 },
				 { (void *)in.data, in.left } };

	header[1] = in.left;
	(void)!writev(fd, parts, ARRAY_SIZE(parts));
}
