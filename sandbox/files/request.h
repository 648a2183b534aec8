/*
 * What the server's operations share. Here a function that can fail returns 0 or a negative errno,
 * as a FUSE reply does.
 */
#pragma once

#include <linux/fuse.h>

#include "base/cleanup.h"
#include "sandbox/files/server.h"

struct request {
	struct files_server *server;
	struct fuse_in_header header;
	union {
		uint8_t arguments[sizeof(struct fuse_setattr_in)]; /* the largest */
		struct fuse_access_in access;
		struct fuse_create_in create;
		struct fuse_fallocate_in fallocate;
		struct fuse_fsync_in fsync;
		struct fuse_init_in init;
		struct fuse_link_in link;
		struct fuse_lseek_in lseek;
		struct fuse_mkdir_in mkdir;
		struct fuse_mknod_in mknod;
		struct fuse_open_in open;
		struct fuse_read_in read;
		struct fuse_release_in release;
		struct fuse_rename2_in rename;
		struct fuse_setattr_in setattr;
		struct fuse_write_in write;
	};
	const char *strings[2]; /* terminated, and otherwise unchecked */
	const uint8_t *data;	/* whatever follows */
	size_t data_length;

	uint8_t *reply; /* room for MOUNT_DATA_MAX bytes */
	size_t reply_length;
};

typedef int operation(struct request *request);

/* attributes.c */
operation op_access, op_getattr, op_setattr, op_statfs;
/* contents.c */
operation op_create, op_fallocate, op_fsync, op_lseek, op_open, op_opendir, op_read, op_readdir,
	op_readlink, op_release, op_write;
/* names.c */
operation op_link, op_lookup, op_mkdir, op_mknod, op_rename, op_rmdir, op_symlink, op_unlink;

void reply_append(struct request *request, const void *data, size_t length);
struct fuse_attr reply_attributes(const struct request *request, const struct stat *status);
/* Notes the file under that name in the request's directory, and tells the guest of its node. */
struct node *reply_entry(struct request *request, const char *name, const struct stat *status);

static inline void report(const struct request *request, enum files_event event, const char *path)
{
	const struct files_config *config = &request->server->config;

	config->report(config->context, event, path, NULL);
}

/* For the result of a system call. */
static inline int outcome(long result)
{
	return result < 0 ? -errno : 0;
}

/* The set-id bits never reach the host. */
static inline mode_t harmless_mode(uint32_t mode)
{
	return mode & (ACCESSPERMS | S_ISVTX);
}
