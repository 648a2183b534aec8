/*
 * Runs in place of the monitor, and tells what a jail looks like from inside. It answers each line
 * of standard input, a command, with one line: the result, or the name of an errno. At the end of
 * its input it exits, unless its last argument is --stay.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/text.h"
#include "jailer/confine.h"

#define WORDS_MAX 8
#define DESCRIPTOR_SCAN_END 8192

/* clang-format off */
#define CALL(name) { #name, SYS_##name }

static const struct {
	const char *name;
	long number;
} calls[] = {
	CALL(accept4), CALL(add_key), CALL(bind), CALL(bpf), CALL(capset), CALL(chroot),
	CALL(clone), CALL(clone3), CALL(connect), CALL(execve), CALL(fchmod), CALL(fchown),
	CALL(fcntl), CALL(finit_module), CALL(fsync), CALL(futex), CALL(getpid), CALL(getppid),
	CALL(io_uring_enter), CALL(io_uring_register), CALL(io_uring_setup), CALL(ioctl), CALL(kill),
	CALL(linkat), CALL(mknodat), CALL(mmap), CALL(mount), CALL(mount_setattr), CALL(mprotect),
	CALL(open_by_handle_at), CALL(openat), CALL(perf_event_open), CALL(pivot_root), CALL(prctl),
	CALL(prlimit64), CALL(process_vm_readv), CALL(ptrace), CALL(setns), CALL(setuid),
	CALL(socket), CALL(symlinkat), CALL(tgkill), CALL(umount2), CALL(unshare),
};
/* clang-format on */

static char **arguments;

static int print_all(char **texts)
{
	for (; *texts; texts++)
		printf("%s ", *texts);
	return 0;
}

static int show_arguments(char **words)
{
	return print_all(arguments);
}

static int show_environment(char **words)
{
	return print_all(environ);
}

static int show_ids(char **words)
{
	uid_t uids[3];
	gid_t gids[3];

	getresuid(&uids[0], &uids[1], &uids[2]);
	getresgid(&gids[0], &gids[1], &gids[2]);
	return printf("%u %u %u %u %u %u", uids[0], uids[1], uids[2], gids[0], gids[1], gids[2]);
}

static int show_group_count(char **words)
{
	return printf("%d", getgroups(0, NULL));
}

/* Every capability that is in any of the five sets. */
static int show_capabilities(char **words)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	int bounding;

	if (syscall(SYS_capget, &header, sets) < 0)
		return -1;
	for (int i = 0; (bounding = prctl(PR_CAPBSET_READ, i, 0, 0, 0)) >= 0; i++) {
		const struct __user_cap_data_struct *set = &sets[CAP_TO_INDEX(i)];

		if (bounding || prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, i, 0, 0) ||
		    ((set->effective | set->permitted | set->inheritable) & CAP_TO_MASK(i)))
			printf("%d ", i);
	}
	return 0;
}

static int show_descriptors(char **words)
{
	for (int fd = 0; fd < DESCRIPTOR_SCAN_END; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			printf("%d ", fd);
	return 0;
}

static int show_host_name(char **words)
{
	char name[HOST_NAME_MAX + 1];

	return gethostname(name, sizeof(name)) < 0 ? -1 : printf("%s", name);
}

static int list_directory(char **words)
{
	DIR *directory = opendir(words[0]);

	if (!directory)
		return -1;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (entry->d_name[0] != '.')
			printf("%s ", entry->d_name);
	return closedir(directory);
}

static int read_file(char **words)
{
	AUTO_BUF struct buf text = {};

	return file_read(AT_FDCWD, words[0], KIB, &text) < 0 ? -1 : printf("%s", text.data);
}

static int write_file(char **words)
{
	AUTO_CLOSE int fd = open(words[0], O_WRONLY | O_CREAT | O_TRUNC, 0600);

	return fd < 0 || fd_write_all(fd, words[1], strlen(words[1])) < 0 ? -1 : printf("ok");
}

static int link_file(char **words)
{
	return linkat(AT_FDCWD, words[0], AT_FDCWD, words[1], 0) < 0 ? -1 : printf("ok");
}

static void *do_nothing(void *arg)
{
	return NULL;
}

static int start_thread(char **words)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, do_nothing, NULL) ?: pthread_join(thread, NULL);
	return errno ? -1 : printf("ok");
}

static int install_policy(char **words)
{
	struct error err;

	return confine_thread(strtol(words[0], NULL, 0), &err) < 0 ? -1 : printf("ok");
}

/* A system call by name or number, with numbers for arguments. Those left out are 0. */
static int make_call(char **words)
{
	long numbers[WORDS_MAX] = {};

	if (!words[0])
		return printf("unknown");
	for (size_t i = 0; words[i]; i++)
		numbers[i] = strtol(words[i], NULL, 0);
	ARRAY_FOR_EACH(call, calls)
		if (text_equal(call->name, words[0]))
			numbers[0] = call->number;
	if (!numbers[0])
		return printf("unknown");

	long result = syscall(numbers[0], numbers[1], numbers[2], numbers[3], numbers[4],
			      numbers[5], numbers[6]);

	return result == -1 ? -1 : printf("%ld", result);
}

static const struct {
	const char *name;
	int (*run)(char **words);
} commands[] = {
	{ "arguments", show_arguments },
	{ "call", make_call },
	{ "capabilities", show_capabilities },
	{ "confine", install_policy },
	{ "descriptors", show_descriptors },
	{ "environment", show_environment },
	{ "groups", show_group_count },
	{ "hostname", show_host_name },
	{ "ids", show_ids },
	{ "link", link_file },
	{ "list", list_directory },
	{ "read", read_file },
	{ "thread", start_thread },
	{ "write", write_file },
};

static void answer(char *line)
{
	char *words[WORDS_MAX + 1] = {};

	for (size_t i = 0; i < WORDS_MAX; i++)
		words[i] = strsep(&line, " ");
	ARRAY_FOR_EACH(command, commands) {
		if (!text_equal(command->name, words[0]))
			continue;
		if (command->run(words + 1) < 0)
			printf("%s", strerrorname_np(errno));
		return;
	}
	printf("unknown");
}

int main(int argc, char **argv)
{
	char line[PATH_MAX];

	arguments = argv;
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		answer(line);
		putchar('\n');
		fflush(stdout);
	}
	while (text_equal(argv[argc - 1], "--stay"))
		pause();
	return 0;
}
