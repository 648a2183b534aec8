#include "sandbox/child.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

int child_run(char *const argv[], int output_fd)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int status;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);

	int code = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

	code = code ?: posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
	code = code ?: posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
	code = code ?: posix_spawn_file_actions_adddup2(&actions, output_fd, STDERR_FILENO);
	code = code ?: posix_spawn(&pid, argv[0], &actions, &attributes, argv, (char *[]){ NULL });
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	errno = code;
	return code || waitpid(pid, &status, 0) < 0 ? -1 : status;
}
