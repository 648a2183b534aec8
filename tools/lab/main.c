#include <fcntl.h>
#include <paths.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/options.h"
#include "base/text.h"
#include "guest/protocol.h"
#include "sandbox/relay.h"
#include "tools/lab/child.h"
#include "tools/lab/lab.h"

#define EXIT_LAB_FAILED AGENT_FAILURE_OTHER

#define MEMORY_DEFAULT_MIB 4096
#define MEMORY_MIN_MIB 256
#define MEMORY_MAX_MIB (512 * 1024)
#define START_TIMEOUT_MS (10 * 60 * 1000)
#define LOG_TAIL_SIZE 4096

struct arguments {
	struct lab lab;
	struct option_list shares;
	struct option_list copies;
	const char *arch;
	const char *log_path;
	bool help;
	bool version;
};

static int option_memory(void *field, const char *value, struct error *err)
{
	uint64_t *memory_mib = field;

	if (!text_to_u64(value, MEMORY_MAX_MIB, memory_mib) || *memory_mib < MEMORY_MIN_MIB)
		return error_set(err, "%s is not a number from %d to %d", value, MEMORY_MIN_MIB,
				 MEMORY_MAX_MIB);
	return 0;
}

#define FIELD(name) offsetof(struct arguments, name)

static const struct option_spec option_table[] = {
	{ "share", "DIR", option_list, FIELD(shares),
	  "let the lab change DIR, as it can the current directory", OPTION_REPEATABLE },
	{ "counted", NULL, option_switch, FIELD(lab.counted),
	  "advance the clock by 1 ns for each instruction, and skip idle time" },
	{ "copy", "PATH", option_list, FIELD(copies),
	  "first copy a file, a directory, or a program and its libraries into the lab's RAM",
	  OPTION_REPEATABLE },
	{ "memory", "MIB", option_memory, FIELD(lab.memory_mib), "the lab's RAM (default 4096)" },
	{ "network", NULL, option_switch, FIELD(lab.network),
	  "add a network device, which reaches whatever this host can" },
	{ "log", "FILE", option_string, FIELD(log_path),
	  "write what the lab's kernel and QEMU say to FILE" },
	{ "arch", "ARCH", option_string, FIELD(arch),
	  "emulate aarch64 or x86_64; unless this host is that, give the next two as well" },
	{ "root", "DIR", option_string, FIELD(lab.root),
	  "the lab's root, in place of this host's" },
	{ "build", "DIR", option_string, FIELD(lab.build),
	  "the build of hutch that the lab starts from, and has on its PATH" },
	{ "help", NULL, option_switch, FIELD(help), "print this help", OPTION_OVERRIDES, 'h' },
	{ "version", NULL, option_switch, FIELD(version), "print the version", OPTION_OVERRIDES },
	{},
};

static void print_help(void)
{
	printf("Usage: hutch-lab [OPTIONS] [--] [CMD...]\n\n"
	       "Runs CMD, or a shell, as root on an emulated host that has working KVM.\n"
	       "Exits with CMD's code, or with %d if the lab itself fails.\n\n",
	       EXIT_LAB_FAILED);
	options_print_help(option_table, stdout);
}

static int open_log(const char *path, struct error *err)
{
	int fd = path ? open(path, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666) :
			memfd_create("log", MFD_CLOEXEC);

	return fd < 0 ? error_errno(err, "cannot create %s", path ?: "the lab's log") : fd;
}

static void print_log_tail(int log_fd)
{
	char tail[LOG_TAIL_SIZE];
	off_t size = lseek(log_fd, 0, SEEK_END);
	ssize_t length = pread(log_fd, tail, sizeof(tail), MAX(size - LOG_TAIL_SIZE, 0));

	for (ssize_t i = 0; i < length; i++) {
		if (tail[i] != '\r')
			fputc(tail[i], stderr);
	}
}

static int choose_machine(struct lab *lab, const char *arch, struct error *err)
{
	lab->machine = machine_find(arch, err);
	if (!lab->machine)
		return -1;
	if (lab->machine != machine_find(NULL, err) && !(lab->root && lab->build))
		return error_set(
			err, "this host's programs are not for %s: give --root and --build", arch);
	if (lab->root && !lab->build)
		return error_set(err, "--root needs --build");
	return 0;
}

static int describe_lab(struct arguments *args, struct error *err)
{
	struct lab *lab = &args->lab;

	if (choose_machine(lab, args->arch, err) < 0 || files_locate(lab, err) < 0)
		return -1;
	for (size_t i = 0; i < args->shares.count; i++) {
		if (files_share(lab, args->shares.items[i], err) < 0)
			return -1;
	}
	for (size_t i = 0; i < args->copies.count; i++) {
		if (files_copy(lab, args->copies.items[i], err) < 0)
			return -1;
	}
	if (lab->counted && files_copy_product(lab, err) < 0)
		return -1;
	lab->log_fd = open_log(args->log_path, err);
	return lab->log_fd < 0 ? -1 : 0;
}

/* Root's own directories come last, for a user whose PATH lacks them. */
static int extend_path(const struct lab *lab, struct error *err)
{
	AUTO_BUF struct buf path = {};

	buf_printf(&path, "%s:%s:/usr/sbin:/sbin", lab->programs_dir,
		   getenv("PATH") ?: _PATH_DEFPATH);
	if (path.failed || setenv("PATH", (char *)path.data, true) < 0)
		return error_set(err, "out of memory");
	return 0;
}

/* A job in the background would be stopped for touching its terminal's input. */
static bool input_is_ours(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	return foreground < 0 || foreground == getpgrp();
}

static struct relay_command describe_command(const struct lab *lab, char *const *argv)
{
	struct relay_command command = {
		.argv = argv,
		.variables = (const char *const *)environ,
		.directory = lab->working_dir,
		.pass_input = input_is_ours(),
		.start_timeout_ms = START_TIMEOUT_MS,
	};

	for (int fd = command.pass_input ? STDIN_FILENO : STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		command.terminal_streams |= isatty(fd) << fd;
	return command;
}

/* Only the frame that reports the command's end counts as completion: QEMU exits 0 on a crash. */
static int run_command(const struct lab *lab, int port, char *const *argv, int *exit_code,
		       struct error *err)
{
	struct relay_command command = describe_command(lab, argv);
	static struct loop loop;

	if (loop_init(&loop, err) < 0 || children_watch(&loop, err) < 0)
		return -1;

	struct relay_result result = relay_run(&loop, port, &command, err);

	*exit_code = result.exit_code;
	switch (result.end) {
	case RELAY_REFUSED:
	case RELAY_FAILED:
		return -1;
	case RELAY_CANCELLED:
	case RELAY_LOST:
	case RELAY_GARBLED:
		print_log_tail(lab->log_fd);
		return error_set(err, "the lab died before the command finished");
	case RELAY_OUT_OF_MEMORY:
		return error_set(err, "the lab ran out of memory: give it more with --memory");
	default:
		return 0;
	}
}

static int run(struct arguments *args, char *const *argv, int *exit_code, struct error *err)
{
	char default_shell[] = _PATH_BSHELL;
	char *shell[] = { getenv("SHELL") ?: default_shell, NULL };

	if (fd_reserve_standard() < 0)
		return error_errno(err, "cannot open /dev/null");
	if (describe_lab(args, err) < 0)
		return -1;

	AUTO_CLOSE int port = qemu_start(&args->lab, err);

	if (port < 0 || extend_path(&args->lab, err) < 0)
		return -1;
	return run_command(&args->lab, port, *argv ? argv : shell, exit_code, err);
}

int main(int argc, char **argv)
{
	static struct arguments args = { .lab.memory_mib = MEMORY_DEFAULT_MIB };
	int exit_code = EXIT_LAB_FAILED;
	struct error err;
	int first = options_parse(option_table, argc, argv, &args, &err);

	if (first >= 0 && args.help) {
		print_help();
		return EXIT_SUCCESS;
	}
	if (first >= 0 && args.version) {
		puts("hutch-lab " HUTCH_VERSION);
		return EXIT_SUCCESS;
	}
	if (first < 0 || run(&args, argv + first, &exit_code, &err) < 0)
		fprintf(stderr, "hutch-lab: %s\n", err.message);
	children_end();
	return exit_code;
}
