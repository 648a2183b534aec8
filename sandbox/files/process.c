#include "sandbox/files/process.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/formats/channel.h"
#include "base/random.h"
#include "jailer/confine.h"

/* Beyond the handles: the few of the process itself, and those that one request needs. */
#define SPARE_DESCRIPTORS 64

/* A guest that has had a parent of it may have left a link there, to anywhere at all. */
static int enter_directory(const char *path, struct stat *status, struct error *err)
{
	const struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				      .resolve = RESOLVE_NO_SYMLINKS };
	AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

	if (fd < 0 && errno == ELOOP)
		return error_set(err, "a symbolic link has taken its place, or a parent's");
	if (fd < 0 || fstat(fd, status) < 0 || fchdir(fd) < 0)
		return error_errno(err, "cannot enter it");
	return 0;
}

static int enter_namespaces(bool read_only, int *proc_fd, struct error *err)
{
	struct mount_attr attributes = {
		.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC |
			    (read_only ? MOUNT_ATTR_RDONLY : 0),
		/* A mount that arrived from the host later would have none of those. */
		.propagation = MS_PRIVATE,
	};

	if (confine_namespaces("files", true, err) < 0)
		return -1;
	/* As a mount of its own that is attached nowhere, it has no ".." into the rest of /proc. */
	*proc_fd = open_tree(AT_FDCWD, "/proc/self/fd", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (*proc_fd < 0)
		return error_errno(err, "cannot open /proc/self/fd");
	if (confine_root(NULL, 0, err) < 0)
		return -1;
	if (mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &attributes, sizeof(attributes)) < 0)
		return error_errno(err, "cannot restrict the mount");
	return 0;
}

static int give_up_the_host(const struct files_process *process, int *proc_fd, struct error *err)
{
	struct stat directory;

	if (enter_directory(process->directory, &directory, err) < 0)
		return -1;

	/* Root with no capabilities could not write there, and its files would be unwelcome. */
	bool become_owner = geteuid() == 0 && directory.st_uid != 0;

	if (!become_owner && confine_user_namespace(geteuid(), getegid(), err) < 0)
		return -1;
	if (enter_namespaces(process->read_only, proc_fd, err) < 0)
		return -1;
	if (become_owner && confine_user(directory.st_uid, directory.st_gid, err) < 0)
		return -1;
	return confine_capabilities(err);
}

static void send_report(void *context, enum files_event event, const char *path,
			const char *new_path)
{
	const struct files_process *process = context;
	size_t length = strlen(path), new_length = new_path ? strlen(new_path) : 0;
	AUTO_BUF struct buf frame = { 0 };

	frame_begin(&frame, event, length + !!new_path + new_length);
	buf_append(&frame, path, length + !!new_path);
	if (new_path)
		buf_append(&frame, new_path, new_length);
	/* The guest waits for a slow keeper, and changes nothing more without one. */
	if (frame.failed || fd_write_all(process->report_fd, frame.data, frame.length) < 0)
		_exit(EXIT_FAILURE);
}

static int prepare_process(const struct files_process *process, struct error *err)
{
	struct rlimit files;

	umask(0);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max = MIN(files.rlim_max, HANDLES_MAX + SPARE_DESCRIPTORS);
	if (setrlimit(RLIMIT_NOFILE, &files) < 0 || fcntl(process->listener_fd, F_SETFL, 0) < 0 ||
	    fcntl(process->report_fd, F_SETFL, 0) < 0)
		return error_errno(err, "cannot prepare the file server's descriptors");
	return 0;
}

int files_process_confine(struct files_process *process, struct error *err)
{
	struct files_config config = { .read_only = process->read_only,
				       .rules = process->rules,
				       .nodes_max = process->nodes_max,
				       .report = send_report,
				       .context = process };
	pid_t parent = getppid();

	random_fill(&config.first_id, sizeof(config.first_id));
	config.first_id = config.first_id / 4 + BIT(62);
	if (prepare_process(process, err) < 0 ||
	    give_up_the_host(process, &config.proc_fd, err) < 0)
		return -1;
	/* A change of user cancels this, so it comes after that. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent)
		return error_set(err, "the file server's parent has ended");
	config.top_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (config.top_fd < 0)
		return error_errno(err, "cannot open it");
	if (files_server_init(&process->server, &config, err) < 0)
		return -1;
	return confine_thread(CONFINE_FILES, err);
}

/* Returns its length, or 0 if the stream has ended or makes no sense. */
static size_t read_request(int fd, uint8_t request[MOUNT_MESSAGE_MAX])
{
	struct fuse_in_header header;

	if (fd_read_all(fd, request, sizeof(header)) != sizeof(header))
		return 0;
	memcpy(&header, request, sizeof(header));
	if (header.len < sizeof(header) || header.len > MOUNT_MESSAGE_MAX)
		return 0;

	size_t rest = header.len - sizeof(header);

	return fd_read_all(fd, request + sizeof(header), rest) == (ssize_t)rest ? header.len : 0;
}

static void serve_connection(struct files_server *server, int fd)
{
	static uint8_t request[MOUNT_MESSAGE_MAX], reply[MOUNT_MESSAGE_MAX];

	for (size_t length; (length = read_request(fd, request));)
		if (fd_write_all(fd, reply, files_server_answer(server, request, length, reply)) <
		    0)
			return;
}

int files_process_serve(struct files_process *process, struct error *err)
{
	struct files_server *server = &process->server;

	for (;;) {
		AUTO_CLOSE int fd = accept4(process->listener_fd, NULL, NULL, SOCK_CLOEXEC);

		if (fd < 0)
			return error_errno(err, "the file server cannot accept a connection");
		serve_connection(server, fd);

		/* Nobody is left to close what was open. */
		struct files_config config = server->config;

		config.first_id = server->nodes.next_id;
		files_server_free(server);
		if (files_server_init(server, &config, err) < 0)
			return -1;
	}
}
