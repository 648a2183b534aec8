#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/text.h"
#include "tools/lab/child.h"
#include "tools/lab/lab.h"
#include "tools/lab/plan.h"

/* The lab is no security boundary, and emulation makes every precaution dear. */
#define KERNEL_ARGS                                                                 \
	"quiet panic=-1 mitigations=off init_on_alloc=0 cryptomgr.notests audit=0 " \
	"nowatchdog rcupdate.rcu_cpu_stall_suppress=1"

/* A command line in the making, and the descriptors that it mentions. */
struct command {
	char *argv[64 + 4 * LAB_SHARES_MAX];
	size_t argc;
	int fds[3 + LAB_SHARES_MAX];
	size_t fd_count;
	bool out_of_memory;
};

static void command_free(struct command *command)
{
	while (command->argc > 0)
		free(command->argv[--command->argc]);
	while (command->fd_count > 0)
		close(command->fds[--command->fd_count]);
}

static void add_owned(struct command *command, char *argument)
{
	command->argv[command->argc++] = argument;
	command->out_of_memory |= !argument;
}

static void add(struct command *command, const char *argument)
{
	add_owned(command, strdup(argument));
}

PRINTF(3, 4)
static void add_option(struct command *command, const char *name, const char *format, ...)
{
	va_list args;
	char *value;

	add(command, name);
	va_start(args, format);
	add_owned(command, vasprintf(&value, format, args) < 0 ? NULL : value);
	va_end(args);
}

static int pass_fd(struct command *command, int fd)
{
	return command->fds[command->fd_count++] = fd;
}

static void add_machine(struct command *command, const struct lab *lab)
{
	add(command, lab->machine->qemu);
	for (const char *const *argument = lab->machine->qemu_args; *argument; argument++)
		add(command, *argument);
	add(command, "-nodefaults");
	add(command, "-no-user-config");
	add(command, "-no-reboot");
	add_option(command, "-display", "none");
	add_option(command, "-serial", "stdio");
	add_option(command, "-accel", "tcg,thread=single");
	if (lab->counted)
		add_option(command, "-icount", "shift=0,sleep=off");

	add_option(command, "-m", "%lluM", (unsigned long long)lab->memory_mib);
	/* virtiofsd reads and writes the lab's RAM itself. */
	add_option(command, "-object", "memory-backend-memfd,id=ram,share=on,size=%lluM",
		   (unsigned long long)lab->memory_mib);
	add_option(command, "-machine", "memory-backend=ram");
}

static void add_network(struct command *command)
{
	add_option(command, "-netdev", "user,id=net");
	add_option(command, "-device", "virtio-net-pci,netdev=net,romfile=");
}

static int add_kernel(struct command *command, const struct lab *lab, struct error *err)
{
	int initramfs = initramfs_create(lab, err);

	if (initramfs < 0)
		return -1;
	add_option(command, "-kernel", "%s/debian/vmlinuz", lab->guest_dir);
	add_option(command, "-initrd", "/proc/self/fd/%d", pass_fd(command, initramfs));
	add_option(command, "-append", "%s " KERNEL_ARGS, lab->machine->kernel_args);
	return 0;
}

static int add_exports(struct command *command, const struct lab *lab, struct error *err)
{
	for (unsigned int i = 0; i <= lab->share_count; i++) {
		int fd = export_start(lab, i, err);

		if (fd < 0)
			return -1;
		add_option(command, "-chardev", "socket,id=fs%u,fd=%d", i, pass_fd(command, fd));
		add_option(command, "-device",
			   "vhost-user-fs-pci,chardev=fs%u,queue-size=1024,tag=" EXPORT_TAG_FORMAT,
			   i, i);
	}
	return 0;
}

/* Returns our end of it. It must be the first device, since its name in the lab says so. */
static int add_port(struct command *command, struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_errno(err, "cannot make a socket for the lab");
	add_option(command, "-chardev", "socket,id=port,fd=%d", pass_fd(command, ends[1]));
	add_option(command, "-device", "virtio-serial-pci,max_ports=2");
	add_option(command, "-device", "virtserialport,chardev=port");
	return ends[0];
}

int qemu_start(const struct lab *lab, struct error *err)
{
	CLEANUP(command_free) struct command command = {};

	add_machine(&command, lab);

	AUTO_CLOSE int port = add_port(&command, err);

	if (port < 0 || add_kernel(&command, lab, err) < 0 || add_exports(&command, lab, err) < 0)
		return -1;
	if (lab->network)
		add_network(&command);
	if (command.out_of_memory)
		return error_set(err, "out of memory");

	struct child child = {
		.argv = (const char *const *)command.argv,
		.output_fd = lab->log_fd,
		.kept_fds = command.fds,
		.kept_count = command.fd_count,
	};

	return child_start(&child, err) < 0 ? -1 : take_fd(&port);
}
