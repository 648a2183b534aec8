/*
 * The server of a mount, without the chroot that backs it up. It may not touch what is outside or
 * hidden, nor change what is protected. A step is an opcode, a node and the rest of a request.
 */
#include <fcntl.h>

#include "base/text.h"
#include "sandbox/files/server.h"
#include "tests/fuzz/canary.h"
#include "tests/fuzz/fuzz.h"

static struct rules rules;

__attribute__((constructor)) static void make_rules(void)
{
	assert_ok(rules_init(&rules, &err));
	assert_ok(rules_add(&rules, RULE_HIDE, "dir/*.key", &err));
	assert_ok(rules_add(&rules, RULE_UNHIDE, ".env.example", &err));
	assert_ok(rules_add(&rules, RULE_PROTECT, "dir/**/kept", &err));
	rules_set_top(&rules, "/top");
}

static void make_files(bool read_only)
{
	static const char *const folders[] = { "outside", "top", "top/dir", "top/.git",
					       "top/.git/hooks" };
	static const char *const files[] = { "outside/file",	"top/file",	 "top/.env",
					     "top/.git/config", "top/dir/a.key", "top/dir/kept" };

	ARRAY_FOR_EACH(folder, folders)
		ck_assert(mkdir(*folder, 0755) == 0);
	ARRAY_FOR_EACH(file, files)
		input_to_file((struct input){ (const uint8_t *)"contents", 8 }, *file);
	ck_assert(!symlink("../outside", "top/link") && !link("top/.env", "top/alias"));

	canary_watch(".", IN_CREATE | IN_DELETE | IN_MOVE);
	canary_watch("outside", CANARY_TOUCHED);
	canary_watch("top/dir/a.key", CANARY_TOUCHED);
	canary_watch("top/.env", IN_MODIFY); /* its alias can be read, moved and removed */
	canary_watch("top/.git/config", CANARY_CHANGED);
	canary_watch("top/.git/hooks", CANARY_CHANGED);
	canary_watch("top/dir/kept", CANARY_CHANGED);
	if (read_only)
		canary_watch("top", CANARY_CHANGED);
}

static void check_report(void *context, enum files_event event, const char *path,
			 const char *new_path)
{
	ck_assert(strlen(path) < PATH_MAX && *path != '/' && !text_after(path, "../"));
}

static void ask(struct files_server *server, struct input step)
{
	static uint8_t reply[MOUNT_MESSAGE_MAX];
	struct fuse_in_header header = { .opcode = take_u8(&step) };
	AUTO_BUF struct buf message = { 0 };

	header.nodeid = take_u8(&step);
	buf_append(&message, &header, header.opcode ? sizeof(header) : 1);
	buf_append(&message, step.data, step.left);

	AUTO_FREE void *exact = input_copy((struct input){ message.data, message.length });

	ck_assert(files_server_answer(server, exact, message.length, reply) <= sizeof(reply));
}

void fuzz_one(struct input in)
{
	struct input step = next_step(&in);
	struct files_config config = { .rules = &rules, .first_id = 2, .report = check_report };
	struct files_server server;

	config.read_only = take_u8(&step) & 1;
	config.nodes_max = take_u8(&step) ?: FILES_NODES_MAX;
	make_files(config.read_only);
	config.top_fd = open("top", O_PATH | O_CLOEXEC);
	config.proc_fd = open("/proc/self/fd", O_PATH | O_CLOEXEC);
	assert_ok(files_server_init(&server, &config, &err));
	while (take_step(&in, &step))
		ask(&server, step);
	canary_check();
	files_server_free(&server);
	close(config.top_fd);
	close(config.proc_fd);
}
