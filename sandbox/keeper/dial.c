#include "sandbox/keeper/dial.h"

#include "base/buf.h"

int dial_begin(const struct machine *machine, uint32_t port, const void *first_bytes, size_t length)
{
	AUTO_CLOSE int fd = jail_connect(&machine->monitor.jail, MACHINE_VSOCK_SOCKET);
	AUTO_BUF struct buf greeting = { 0 };

	buf_printf(&greeting, "CONNECT %u\n", port);
	buf_append(&greeting, first_bytes, length);
	if (fd < 0 || greeting.failed ||
	    write(fd, greeting.data, greeting.length) != (ssize_t)greeting.length)
		return -1;
	return take_fd(&fd);
}

/* The monitor's one line, a byte at a time since the stream follows. It sends none on a failure. */
enum dial_answer dial_take_answer(int fd)
{
	char byte;

	if (read(fd, &byte, 1) <= 0)
		return DIAL_REFUSED;
	return byte == '\n' ? DIAL_ACCEPTED : DIAL_PENDING;
}
