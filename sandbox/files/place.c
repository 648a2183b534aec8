#include "sandbox/files/place.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/files/spelling.h"

void place_close(struct place *place)
{
	close_fd(&place->fd);
}

void dentry_close(struct dentry *entry)
{
	close_fd(&entry->directory_fd);
}

int place_refuse(const struct request *request, enum files_event why, const char *path, int code)
{
	report(request, why, path);
	return -code;
}

struct fd_name fd_name(int fd)
{
	struct fd_name name;

	text_format(name.text, sizeof(name.text), "%d", fd);
	return name;
}

int place_reopen(const struct request *request, int fd, int flags)
{
	/* Without O_NONBLOCK, a lease that some process of the host's holds would stall us. */
	int opened = openat(request->server->config.proc_fd, fd_name(fd).text,
			    flags | O_NONBLOCK | O_CLOEXEC, 0);

	return opened < 0 ? -errno : opened;
}

static int open_beneath(int top_fd, const char *path)
{
	const struct open_how how = { .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
				      .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };

	return (int)syscall(SYS_openat2, top_fd, path[0] ? path : ".", &how, sizeof(how));
}

int place_find(struct request *request, uint64_t node_id, struct place *place)
{
	struct files_server *server = request->server;

	place->node = nodes_find(&server->nodes, node_id);
	if (!nodes_path(&server->nodes, place->node, place->path))
		return -ESTALE;
	place->state = rules_walk(server->config.rules, place->path);
	place->verdict = rules_judge(server->config.rules, &place->state);
	if (place->verdict.hidden && node_id != FUSE_ROOT_ID)
		return -ESTALE;

	place->fd = open_beneath(server->config.top_fd, place->path);
	if (place->fd < 0 || fstat(place->fd, &place->status) < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? -ESTALE : -errno;
	return node_is(place->node, &place->status) ? 0 : -ESTALE;
}

/* 0 where the file system keeps no such time. */
static uint64_t birth_ns(int fd)
{
	struct statx status;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) < 0 ||
	    !(status.stx_mask & STATX_BTIME))
		return 0;
	return (uint64_t)status.stx_btime.tv_sec * NS_PER_S + status.stx_btime.tv_nsec;
}

/* Its other names may be outside the mount, as a package manager's store has them. */
static bool has_foreign_names(const struct place *place)
{
	const struct node *node = place->node;
	nlink_t links = place->status.st_nlink;

	return S_ISREG(place->status.st_mode) && links > 1 &&
	       (links > 1 + node->added_links || birth_ns(place->fd) != node->birth_ns);
}

void place_note_link(const struct place *place)
{
	if (has_foreign_names(place))
		return;
	place->node->added_links = place->status.st_nlink;
	place->node->birth_ns = birth_ns(place->fd);
}

enum files_event place_objection(const struct request *request, const struct place *place)
{
	mode_t mode = place->status.st_mode;

	if (request->server->config.read_only || S_ISBLK(mode) || S_ISCHR(mode))
		return FILES_REFUSED;
	if (place->verdict.protected)
		return FILES_REFUSED_PROTECTED;
	return has_foreign_names(place) && !place->verdict.unprotected ? FILES_REFUSED_LINKED : 0;
}

int place_find_to_change(struct request *request, uint64_t node_id, struct place *place)
{
	int result = place_find(request, node_id, place);

	if (result)
		return result;

	enum files_event objection = place_objection(request, place);

	if (objection)
		return place_refuse(request, objection, place->path, EROFS);

	/* Had another sandbox just removed this name, the one link counted would be foreign. */
	AUTO_CLOSE int again = open_beneath(request->server->config.top_fd, place->path);
	struct stat status;

	return again >= 0 && fstat(again, &status) == 0 && node_is(place->node, &status) ? 0 :
											   -ESTALE;
}

static bool is_in_transit(const char *name)
{
	char plain[NAME_MAX + 1];

	spelling_simplify(name, plain);
	return strncasecmp(plain, PLACE_TRANSIT_PREFIX, strlen(PLACE_TRANSIT_PREFIX)) == 0;
}

bool dentry_is_hidden(const struct request *request, const struct rule_state *directory,
		      const char *name)
{
	const struct rules *rules = request->server->config.rules;
	struct rule_state state = rules_step(rules, directory, name);

	return rules_judge(rules, &state).hidden || is_in_transit(name);
}

static int locate(struct request *request, uint64_t directory_id, const char *name,
		  struct dentry *entry)
{
	const struct rules *rules = request->server->config.rules;
	PLACE(directory);

	if (!name[0] || strchr(name, '/') || text_equal(name, ".") || text_equal(name, ".."))
		return -EINVAL;

	int result = place_find(request, directory_id, &directory);

	if (result)
		return result;
	if (!S_ISDIR(directory.status.st_mode))
		return -ENOTDIR;
	if (strlen(name) > NAME_MAX ||
	    !text_format(entry->path, sizeof(entry->path), "%s%s%s", directory.path,
			 directory.path[0] ? "/" : "", name))
		return -ENAMETOOLONG;
	entry->directory_fd = take_fd(&directory.fd);
	entry->directory_id = directory_id;
	entry->name = name;
	entry->state = rules_step(rules, &directory.state, name);
	entry->verdict = rules_judge(rules, &entry->state);
	entry->verdict.hidden |= is_in_transit(name);
	return 0;
}

int dentry_find(struct request *request, uint64_t directory_id, const char *name,
		struct dentry *entry)
{
	return locate(request, directory_id, name, entry) ?: entry->verdict.hidden ? -ENOENT : 0;
}

int dentry_find_to_change(struct request *request, uint64_t directory_id, const char *name,
			  struct dentry *entry)
{
	int result = locate(request, directory_id, name, entry);

	if (result)
		return result;
	if (request->server->config.read_only)
		return place_refuse(request, FILES_REFUSED, entry->path, EROFS);
	if (entry->verdict.protected)
		return place_refuse(request, FILES_REFUSED_PROTECTED, entry->path, EROFS);
	return entry->verdict.hidden ?
		       place_refuse(request, FILES_REFUSED_HIDDEN, entry->path, EACCES) :
		       0;
}

int dentry_stat(const struct dentry *entry, struct stat *status)
{
	return outcome(fstatat(entry->directory_fd, entry->name, status, AT_SYMLINK_NOFOLLOW));
}
