/* The lab's first process. Should it exit, the kernel panics and QEMU ends. */
#include <fcntl.h>
#include <linux/rtc.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "guest/agent.h"
#include "tools/lab/system.h"

/* The first port after the console's, on the first virtio device. */
#define PORT_PATH "/dev/vport0p1"
#define PORT_RETRY_US 1000

/* The driver learns of the port, and then that the host is connected, in its own time. */
static int open_port(struct error *err)
{
	struct pollfd port = {};

	while ((port.fd = open(PORT_PATH, O_RDWR | O_CLOEXEC)) < 0) {
		if (errno != ENOENT && errno != ENXIO)
			return error_errno(err, "cannot open " PORT_PATH);
		usleep(PORT_RETRY_US);
	}
	while (poll(&port, 1, 0) > 0 && (port.revents & POLLHUP))
		usleep(PORT_RETRY_US);
	return port.fd;
}

/*
 * QEMU can drop its note that an interrupt is pending, if that comes just as a guest is entered or
 * left. Any other interrupt restores it, but a lab that has lost its timer's would sleep for ever.
 * So the real-time clock keeps interrupting, for as long as this descriptor stays open.
 */
static void start_heartbeat(void)
{
	ioctl(open("/dev/rtc0", O_RDONLY | O_CLOEXEC), RTC_UIE_ON, 0);
}

static int serve(struct error *err)
{
	static struct loop loop;
	static struct agent agent;

	if (system_set_up(err) < 0 || loop_init(&loop, err) < 0 ||
	    agent_init(&agent, &loop, NULL, err) < 0)
		return -1;

	start_heartbeat();

	int port = open_port(err);

	if (port < 0 || agent_serve(&agent, port, err) < 0)
		return -1;
	loop_run(&loop);
	return 0;
}

int main(void)
{
	struct error err;

	if (serve(&err) < 0)
		fprintf(stderr, "lab-init: %s\n", err.message);
	return EXIT_FAILURE;
}
