#include "sandbox/keeper/jobs.h"

#include <argz.h>
#include <fcntl.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

#include "base/cgroup_fork.h"
#include "base/fd.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "sandbox/blank_disk.h"
#include "sandbox/files/process.h"
#include "sandbox/keeper/cgroup.h"
#include "sandbox/mounts.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"

/* Strings back to back, each with its NUL. */
#define add_argument(strings, ...) (buf_printf(strings, __VA_ARGS__), buf_append(strings, "", 1))

static int start_in_cgroup(struct job *job, const struct buf *strings, struct error *err)
{
	const char *text = (const char *)strings->data;
	AUTO_BUF struct buf list = { 0 };
	char **argv = buf_reserve(&list, (argz_count(text, strings->length) + 1) * sizeof(*argv));
	AUTO_CLOSE int cgroup_fd = cgroup_open(job->machine->cgroup);

	if (!argv || strings->failed)
		return error_set(err, "there is no memory for a program's arguments");
	if (cgroup_fd < 0 && job->machine->cgroup[0])
		return error_errno(err, "cannot open the sandbox's cgroup");
	argz_extract(text, strings->length, argv);
	if (child_start_sibling(argv, job->streams, cgroup_fd, &job->pid) < 0)
		return error_errno(err, "cannot run %s", argv[0]);
	return 0;
}

/* False if the process is to stay this user. */
static bool add_ids(const struct job *job, struct buf *arguments)
{
	uid_t uid = job->number ? job->machine->spare_uid : 0;

	if (uid) {
		add_argument(arguments, "--uid=%u", uid);
		add_argument(arguments, "--gid=%u", uid);
	}
	return uid;
}

/* With no lock and no record of its own, so it is not one for entry_close(). */
static int open_sandbox(const struct job *job, struct entry *sandbox, struct error *err)
{
	*sandbox = *job->machine->sandbox;
	sandbox->fd = open(sandbox->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return sandbox->fd < 0 ? error_errno(err, "cannot open %s", sandbox->path) : 0;
}

static void bind_own_file(const struct entry *sandbox, struct buf *arguments, const char *file)
{
	add_argument(arguments, "--ro-bind=%s/%s:/%s", sandbox->path, file, file);
}

/* What the monitor may read. The top layer is not among these: the keeper lends it that. */
static int add_binds(const struct job *job, struct buf *arguments, struct error *err)
{
	const struct installation *installation = &job->machine->installation;
	struct entry sandbox;
	struct layers layers;

	if (open_sandbox(job, &sandbox, err) < 0 || layers_list(&sandbox, &layers, err) < 0)
		return -1;
	if (job->kind == STARTER_BOOT) {
		add_argument(arguments, "--ro-bind=%s:/" MACHINE_KERNEL, installation->kernel);
		add_argument(arguments, "--ro-bind=%s:/" MACHINE_INITRD, installation->initrd);
	} else {
		bind_own_file(&sandbox, arguments, STATE_FILE);
		bind_own_file(&sandbox, arguments, MEMORY_FILE);
	}
	bind_own_file(&sandbox, arguments, IMAGE_FILE);
	bind_own_file(&sandbox, arguments, BLANK_DISK_FILE);
	for (unsigned int i = 0; i + 1 < layers.count; i++)
		bind_own_file(&sandbox, arguments, layers.names[i].file);
	return 0;
}

static int start_jailer(struct job *job, struct error *err)
{
	static const char *const fixed[] = {
		("--id=" JAIL_ID),
		"--new-pid-ns",
		"--new-net-ns",
		"--share-exec-file",
		"--",
		"--level=Warn",
		("--api-sock=/" MONITOR_API_SOCKET),
	};
	const struct machine *machine = job->machine;
	AUTO_BUF struct buf arguments = { 0 };

	add_argument(&arguments, "%s", machine->installation.jailer);
	add_argument(&arguments, "--exec-file=%s", machine->installation.vmm);
	add_argument(&arguments, "--chroot-base-dir=%s/" JAIL_DIRECTORY, machine->sandbox->path);
	add_argument(&arguments, "--die-with-parent=%d", job->keeper);
	if (!add_ids(job, &arguments))
		add_argument(&arguments, "--rootless");
	if (add_binds(job, &arguments, err) < 0)
		return -1;
	ARRAY_FOR_EACH(argument, fixed)
		add_argument(&arguments, "%s", *argument);
	return start_in_cgroup(job, &arguments, err);
}

static int start_gateway(struct job *job, struct error *err)
{
	AUTO_BUF struct buf arguments = { 0 };

	add_argument(&arguments, "%s", job->machine->installation.gateway);
	add_ids(job, &arguments);
	return start_in_cgroup(job, &arguments, err);
}

/* A fork has the starter's descriptors, and the environment of whoever ran hutch. */
static int keep_only(struct child_streams streams, struct error *err)
{
	prctl(PR_SET_NAME, "hutch-files");
	confine_environment(NULL);
	if (child_take_streams(streams) < 0 || close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
		return error_errno(err, "cannot hand the file server its descriptors");
	return 0;
}

/* Before any guest is served, the last descriptor gets an error message, empty if all is well. */
static _Noreturn void become_server(const json_t *spec, const json_t *mount,
				    struct child_streams streams)
{
	static struct rules rules;
	struct files_process process = { .directory = record_text(mount, "host"),
					 .read_only = record_flag(mount, "read_only"),
					 .rules = &rules,
					 .nodes_max = FILES_NODES_MAX,
					 .listener_fd = STDIN_FILENO,
					 .report_fd = STDOUT_FILENO };
	struct error err = { 0 };
	bool ready =
		keep_only(streams, &err) == 0 && mounts_load_rules(spec, mount, &rules, &err) == 0;

	rules_set_top(&rules, process.directory);
	ready = ready && files_process_confine(&process, &err) == 0;
	if (fd_write_all(STDERR_FILENO, err.message, strlen(err.message) + 1) == 0 && ready &&
	    close(STDERR_FILENO) == 0)
		(void)!files_process_serve(&process, &err);
	_exit(EXIT_FAILURE);
}

/* Not in the cgroup, whose limit on memory would count a mounted tmpfs. */
static int start_file_server(struct job *job, struct error *err)
{
	const json_t *spec = sandbox_spec(job->machine->sandbox);
	const json_t *mount = json_array_get(json_object_get(spec, "mounts"), job->number);

	if (!record_text(mount, "host"))
		return error_set(err, "the sandbox has no such mount");
	job->pid = cgroup_fork_sibling(-1);
	if (job->pid == 0)
		become_server(spec, mount, job->streams);
	return job->pid < 0 ? error_errno(err, "cannot start a file server") : 0;
}

static int add_blank_disk(struct job *job, struct error *err)
{
	struct entry sandbox;

	if (open_sandbox(job, &sandbox, err) < 0)
		return -1;
	return blank_disk_add(&sandbox, sandbox_number(&sandbox, "disk_mib"), err);
}

/* The number after a key in a file of /proc, or -1. */
static long proc_number(const char *path, const char *key)
{
	AUTO_BUF struct buf text = { 0 };
	const char *line =
		file_read(AT_FDCWD, path, MIB, &text) < 0 ? NULL : strstr((char *)text.data, key);

	return line ? strtol(line + strlen(key), NULL, 10) : -1;
}

/* All by the ids that /proc has, since it may be of an outer PID namespace. */
static bool is_sibling(int pidfd)
{
	long parent = proc_number("/proc/self/status", "\nPPid:");
	char path[64];

	text_format(path, sizeof(path), "/proc/self/fdinfo/%d", pidfd);
	text_format(path, sizeof(path), "/proc/%ld/status", proc_number(path, "\nPid:"));
	return parent > 0 && proc_number(path, "\nPPid:") == parent;
}

/* An orphaned starter has other siblings, so its parent is looked at last. */
static int kill_child(struct job *job, struct error *err)
{
	AUTO_CLOSE int pidfd = pidfd_open((pid_t)job->number, 0);

	if (pidfd < 0 || !is_sibling(pidfd) || getppid() != job->keeper)
		return error_set(err, "process %u is not the keeper's child", job->number);
	pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
	return 0;
}

int job_do(struct job *job, struct error *err)
{
	static int (*const jobs[STARTER_JOB_COUNT])(struct job * job, struct error * err) = {
		[STARTER_BOOT] = start_jailer,	       [STARTER_RESTORE] = start_jailer,
		[STARTER_GATEWAY] = start_gateway,     [STARTER_FILE_SERVER] = start_file_server,
		[STARTER_BLANK_DISK] = add_blank_disk, [STARTER_KILL] = kill_child,
	};

	if (job->kind >= ARRAY_SIZE(jobs))
		return error_set(err, "a starter has no job %u", job->kind);
	return jobs[job->kind](job, err);
}
