#include <fcntl.h>
#include <libgen.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"
#include "tools/lab/child.h"
#include "tools/lab/lab.h"

#define EXIT_LAB_FAILED 125
#define DEFAULT_MEMORY_MIB 4096

struct arguments {
	struct lab lab;
	struct option_list shares;
	bool help;
};

#define FIELD(name) offsetof(struct arguments, name)

static const struct option_spec option_table[] = {
	{ "share", "DIR", option_list, FIELD(shares), "let the lab write to DIR as well",
	  OPTION_REPEATABLE },
	{ "counted", NULL, option_switch, FIELD(lab.counted), "count instructions as time" },
	{ "copy", "PATH", option_list, FIELD(lab.copies), "copy PATH into the lab's RAM first",
	  OPTION_REPEATABLE },
	{ "memory", "MIB", option_u64, FIELD(lab.memory_mib), "the lab's RAM" },
	{ "network", NULL, option_switch, FIELD(lab.network), "give the lab a network" },
	{ "help", NULL, option_switch, FIELD(help), "print this help", OPTION_OVERRIDES, 'h' },
	{},
};

static int locate(struct lab *lab, struct error *err)
{
	char path[PATH_MAX];

	if (!realpath("/proc/self/exe", lab->programs_dir))
		return error_errno(err, "cannot resolve /proc/self/exe");
	dirname(lab->programs_dir);
	text_format(path, sizeof(path), "%s/guest", lab->programs_dir);
	if (!realpath(path, lab->guest_dir))
		return error_errno(err, "cannot find %s", path);
	return 0;
}

static int add_share(struct lab *lab, const char *path, struct error *err)
{
	if (lab->share_count == LAB_SHARES_MAX || !realpath(path, lab->shares[lab->share_count]))
		return error_errno(err, "cannot share %s", path);
	if (lab->share_count == 0 || !text_after(lab->shares[lab->share_count], lab->shares[0]))
		lab->share_count++;
	return 0;
}

static int run(struct arguments *args, char **argv, struct error *err)
{
	static char data[32768];
	struct lab *lab = &args->lab;
	struct buf request = {};
	uint32_t word;

	if (locate(lab, err) < 0)
		return -1;
	for (size_t i = 0; i < args->shares.count; i++) {
		if (add_share(lab, args->shares.items[i], err) < 0)
			return -1;
	}
	lab->log_fd = memfd_create("log", MFD_CLOEXEC);

	int port = add_share(lab, ".", err) < 0 ? -1 : qemu_start(lab, err);

	if (port < 0)
		return -1;
	buf_printf(&request, "%s%cePATH=%s:%s%c", getcwd(NULL, 0), 0, lab->programs_dir,
		   getenv("PATH"), 0);
	for (; *argv; argv++)
		buf_printf(&request, "a%s%c", *argv, 0);
	for (char **variable = environ; *variable; variable++) {
		if (!text_after(*variable, "PATH="))
			buf_printf(&request, "e%s%c", *variable, 0);
	}
	word = request.length;
	if (fd_write_all(port, &word, 4) < 0 || fd_write_all(port, request.data, word) < 0)
		return error_errno(err, "cannot write to the lab");
	while (fd_read_all(port, &word, 4) == 4) {
		if (!(word & 255))
			return word >> 8;
		if (fd_read_all(port, data, word >> 8) < 0 ||
		    fd_write_all(word & 255, data, word >> 8) < 0)
			break;
	}
	fprintf(stderr, "%.*s", (int)pread(lab->log_fd, data, sizeof(data), 0), data);
	return error_set(err, "the lab died before the command finished");
}

int main(int argc, char **argv)
{
	static struct arguments args = { .lab.memory_mib = DEFAULT_MEMORY_MIB };
	struct error err;
	int first = options_parse(option_table, argc, argv, &args, &err);

	if (args.help || first == argc) {
		printf("Usage: hutch-lab [OPTIONS] -- CMD...\n\n");
		options_print_help(option_table, stdout);
		return args.help ? 0 : EXIT_LAB_FAILED;
	}

	int status = first < 0 ? -1 : run(&args, argv + first, &err);

	children_end();
	if (status >= 0)
		return status;
	fprintf(stderr, "hutch-lab: %s\n", err.message);
	return EXIT_LAB_FAILED;
}
