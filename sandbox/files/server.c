#include "sandbox/files/server.h"

#include <string.h>

#include "sandbox/files/request.h"

/* The first version in which every structure that is used here has its present size. */
#define OLDEST_MINOR 28
#define OUR_MINOR 31
#define SMALLEST_PAGE (4 * KIB)

/*
 * The guest keeps no attributes, so it sees the host's changes at once. It may keep a name for a
 * while, since any use of a name that has gone bad gets ESTALE.
 */
#define NAME_VALID_S 1

void reply_append(struct request *request, const void *data, size_t length)
{
	memcpy(request->reply + request->reply_length, data, length);
	request->reply_length += length;
}

struct node *reply_entry(struct request *request, const char *name, const struct stat *status)
{
	struct node *node =
		nodes_note(&request->server->nodes, request->header.nodeid, name, status);

	if (node) {
		struct fuse_entry_out entry = { .nodeid = node->id,
						.entry_valid = NAME_VALID_S,
						.attr = reply_attributes(request, status) };

		reply_append(request, &entry, sizeof(entry));
	}
	return node;
}

static int op_init(struct request *request)
{
	const uint32_t wanted = FUSE_ASYNC_READ | FUSE_ATOMIC_O_TRUNC | FUSE_AUTO_INVAL_DATA |
				FUSE_BIG_WRITES | FUSE_MAX_PAGES | FUSE_PARALLEL_DIROPS;
	const struct fuse_init_out reply = {
		.major = FUSE_KERNEL_VERSION,
		.minor = OUR_MINOR,
		.max_readahead = request->init.max_readahead,
		.flags = request->init.flags & wanted,
		.max_write = MOUNT_DATA_MAX,
		.max_pages = MOUNT_DATA_MAX / SMALLEST_PAGE,
		.time_gran = 1,
	};

	if (request->init.major != FUSE_KERNEL_VERSION || request->init.minor < OLDEST_MINOR)
		return -EPROTO;
	reply_append(request, &reply, sizeof(reply));
	return 0;
}

#define ARGUMENTS(name) sizeof(struct fuse_##name##_in)

/*
 * Any other gets ENOSYS, after which Linux does without: it keeps locks to itself, copies by
 * reading and writing, and says that extended attributes are not supported.
 */
static const struct operation_spec {
	operation *run;
	size_t arguments_size;
	size_t string_count;
} operations[] = {
	[FUSE_INIT] = { op_init, offsetof(struct fuse_init_in, flags) + sizeof(uint32_t) },
	[FUSE_STATFS] = { op_statfs },
	[FUSE_GETATTR] = { op_getattr },
	[FUSE_SETATTR] = { op_setattr, ARGUMENTS(setattr) },
	[FUSE_ACCESS] = { op_access, ARGUMENTS(access) },

	[FUSE_LOOKUP] = { op_lookup, 0, 1 },
	[FUSE_MKNOD] = { op_mknod, ARGUMENTS(mknod), 1 },
	[FUSE_MKDIR] = { op_mkdir, ARGUMENTS(mkdir), 1 },
	[FUSE_SYMLINK] = { op_symlink, 0, 2 },
	[FUSE_LINK] = { op_link, ARGUMENTS(link), 1 },
	[FUSE_UNLINK] = { op_unlink, 0, 1 },
	[FUSE_RMDIR] = { op_rmdir, 0, 1 },
	[FUSE_RENAME] = { op_rename, ARGUMENTS(rename), 2 },
	[FUSE_RENAME2] = { op_rename, ARGUMENTS(rename2), 2 },

	[FUSE_READLINK] = { op_readlink },
	[FUSE_CREATE] = { op_create, ARGUMENTS(create), 1 },
	[FUSE_OPEN] = { op_open, ARGUMENTS(open) },
	[FUSE_READ] = { op_read, ARGUMENTS(read) },
	[FUSE_WRITE] = { op_write, ARGUMENTS(write) },
	[FUSE_FALLOCATE] = { op_fallocate, ARGUMENTS(fallocate) },
	[FUSE_LSEEK] = { op_lseek, ARGUMENTS(lseek) },
	[FUSE_FSYNC] = { op_fsync, ARGUMENTS(fsync) },
	[FUSE_RELEASE] = { op_release, ARGUMENTS(release) },
	[FUSE_OPENDIR] = { op_opendir, ARGUMENTS(open) },
	[FUSE_READDIR] = { op_readdir, ARGUMENTS(read) },
	[FUSE_FSYNCDIR] = { op_fsync, ARGUMENTS(fsync) },
	[FUSE_RELEASEDIR] = { op_release, ARGUMENTS(release) },
};

/* Returns the next `length` bytes of the request, or NULL if it is too short. */
static const void *take(struct request *request, size_t length)
{
	const uint8_t *taken = request->data;

	if (length > request->data_length)
		return NULL;
	request->data += length;
	request->data_length -= length;
	return taken;
}

static int decode_and_run(struct request *request)
{
	uint32_t opcode = request->header.opcode;

	if (opcode >= ARRAY_SIZE(operations) || !operations[opcode].run)
		return -ENOSYS;

	const struct operation_spec *spec = &operations[opcode];
	const void *arguments = take(request, spec->arguments_size);

	if (!arguments)
		return -EINVAL;
	memcpy(request->arguments, arguments, spec->arguments_size);
	for (size_t i = 0; i < spec->string_count; i++) {
		size_t length = strnlen((const char *)request->data, request->data_length);

		request->strings[i] = take(request, length + 1);
		if (!request->strings[i])
			return -EINVAL;
	}
	return spec->run(request);
}

size_t files_server_answer(struct files_server *server, const void *message, size_t length,
			   uint8_t reply[MOUNT_MESSAGE_MAX])
{
	struct fuse_out_header header = { .len = sizeof(header) };
	struct request request = { .server = server,
				   .data = message,
				   .data_length = length,
				   .reply = reply + sizeof(header) };

	if (!take(&request, sizeof(request.header)))
		return 0;
	memcpy(&request.header, message, sizeof(request.header));
	if (!mount_request_has_reply(request.header.opcode))
		return 0;

	header.unique = request.header.unique;
	header.error = decode_and_run(&request);
	if (!header.error)
		header.len += request.reply_length;
	memcpy(reply, &header, sizeof(header));
	return header.len;
}

int files_server_init(struct files_server *server, const struct files_config *config,
		      struct error *err)
{
	struct stat top;

	server->config = *config;
	if (fstat(config->top_fd, &top) < 0 ||
	    nodes_init(&server->nodes, &top, config->nodes_max, config->first_id) < 0)
		return error_errno(err, "cannot start serving the directory");
	server->top_device = top.st_dev;
	return 0;
}

void files_server_free(struct files_server *server)
{
	nodes_free(&server->nodes);
}
