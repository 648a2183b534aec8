#include "sandbox/files/nodes.h"

#include <linux/fuse.h>
#include <search.h>

#include "base/cleanup.h"
#include "base/text.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_ids(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return COMPARE(a->id, b->id);
}

/* With the type, since a file system gives a removed file's number to the next one. */
static int compare_inodes(const void *left, const void *right)
{
	const struct node *a = left, *b = right;

	return COMPARE(a->inode, b->inode)	     ?:
		       COMPARE(a->device, b->device) ?:
						       COMPARE(a->type, b->type);
}

static struct node key_of(const struct stat *status)
{
	return (struct node){ .device = status->st_dev,
			      .inode = status->st_ino,
			      .type = status->st_mode & S_IFMT };
}

bool node_is(const struct node *node, const struct stat *status)
{
	struct node key = key_of(status);

	return compare_inodes(node, &key) == 0;
}

static struct node *find_by_inode(struct nodes *nodes, const struct stat *status)
{
	struct node key = key_of(status);
	struct node **found = tfind(&key, &nodes->by_inode, compare_inodes);

	return found ? *found : NULL;
}

static struct node_pool *pool_of(struct nodes *nodes, const struct node *node)
{
	if (node->id == FUSE_ROOT_ID || !LIST_EMPTY(&node->handles))
		return NULL;
	return S_ISDIR(node->type) ? &nodes->directories : &nodes->files;
}

static void leave_pool(struct nodes *nodes, struct node *node)
{
	struct node_pool *pool = pool_of(nodes, node);

	if (pool) {
		TAILQ_REMOVE(&pool->nodes, node, link);
		pool->count--;
	}
}

static void free_node(void *pointer)
{
	struct node *node = pointer;

	for (struct handle *handle = LIST_FIRST(&node->handles), *next; handle; handle = next) {
		next = LIST_NEXT(handle, link);
		close(handle->fd);
		free(handle);
	}
	free(node->name);
	free(node);
}

static void drop(struct nodes *nodes, struct node *node)
{
	leave_pool(nodes, node);
	tdelete(node, &nodes->by_id, compare_ids);
	tdelete(node, &nodes->by_inode, compare_inodes);
	free_node(node);
}

static void join_pool(struct nodes *nodes, struct node *node)
{
	struct node_pool *pool = pool_of(nodes, node);

	if (!pool)
		return;
	if (pool->count == nodes->pool_limit)
		drop(nodes, TAILQ_FIRST(&pool->nodes));
	TAILQ_INSERT_TAIL(&pool->nodes, node, link);
	pool->count++;
}

static struct node *mark_used(struct nodes *nodes, struct node *node)
{
	leave_pool(nodes, node);
	join_pool(nodes, node);
	return node;
}

static struct node *add(struct nodes *nodes, uint64_t id, const struct stat *status)
{
	AUTO_FREE struct node *node = malloc(sizeof(*node));

	if (!node)
		return NULL;
	*node = key_of(status);
	node->id = id;
	if (!tsearch(node, &nodes->by_id, compare_ids))
		return NULL;
	if (!tsearch(node, &nodes->by_inode, compare_inodes)) {
		tdelete(node, &nodes->by_id, compare_ids);
		return NULL;
	}
	join_pool(nodes, node);
	return take_pointer(&node);
}

int nodes_init(struct nodes *nodes, const struct stat *top, size_t pool_limit, uint64_t first_id)
{
	*nodes = (struct nodes){ .pool_limit = pool_limit, .next_id = first_id };
	TAILQ_INIT(&nodes->files.nodes);
	TAILQ_INIT(&nodes->directories.nodes);
	return add(nodes, FUSE_ROOT_ID, top) ? 0 : -1;
}

static void keep_node(void *node)
{
}

void nodes_free(struct nodes *nodes)
{
	tdestroy(take_pointer(&nodes->by_inode), keep_node);
	tdestroy(take_pointer(&nodes->by_id), free_node);
}

struct node *nodes_find(struct nodes *nodes, uint64_t id)
{
	struct node **found = tfind(&(struct node){ .id = id }, &nodes->by_id, compare_ids);

	return found ? mark_used(nodes, *found) : NULL;
}

struct node *nodes_note(struct nodes *nodes, uint64_t parent_id, const char *name,
			const struct stat *status)
{
	char *copy = strdup(name);
	struct node *node = NULL;

	if (copy)
		node = find_by_inode(nodes, status) ?: add(nodes, nodes->next_id++, status);
	if (!node) {
		free(copy);
		return NULL;
	}
	free(node->name);
	node->name = copy;
	node->parent_id = parent_id;
	if (status->st_nlink)
		node->added_links = MIN(node->added_links, status->st_nlink - 1);
	return mark_used(nodes, node);
}

void nodes_note_removal(struct nodes *nodes, const struct stat *status)
{
	struct node *node = find_by_inode(nodes, status);

	if (!node)
		return;
	if (node->added_links)
		node->added_links--;
	if (!S_ISDIR(status->st_mode) && status->st_nlink > 1)
		return;
	node->parent_id = 0;
	if (pool_of(nodes, node))
		drop(nodes, node);
}

/* Moves on the host can leave parents in a circle. The path's length then ends the walk. */
bool nodes_path(struct nodes *nodes, const struct node *node, char path[PATH_MAX])
{
	char *start = path + PATH_MAX;

	path[0] = '\0';
	for (char separator = '\0'; node && node->id != FUSE_ROOT_ID; separator = '/') {
		size_t length = strlen(node->name);

		if (length >= (size_t)(start - path))
			return false;
		*--start = separator;
		start = memcpy(start - length, node->name, length);
		node = nodes_find(nodes, node->parent_id);
	}
	memmove(path, start, (size_t)(path + PATH_MAX - start));
	return node;
}

struct handle *nodes_open(struct nodes *nodes, struct node *node, int fd, const char *path)
{
	size_t path_size = strlen(path) + 1;
	struct handle *handle = malloc(sizeof(*handle) + path_size);

	if (!handle)
		return NULL;
	*handle = (struct handle){ .id = nodes->next_id++, .node = node, .fd = fd };
	memcpy(handle->path, path, path_size);
	leave_pool(nodes, node);
	LIST_INSERT_HEAD(&node->handles, handle, link);
	nodes->handle_count++;
	return handle;
}

struct handle *nodes_find_handle(struct nodes *nodes, uint64_t node_id, uint64_t handle_id)
{
	struct node *node = nodes_find(nodes, node_id);
	struct handle *handle;

	if (node)
		LIST_FOREACH(handle, &node->handles, link)
			if (handle->id == handle_id)
				return handle;
	return NULL;
}

const char *nodes_handle_path(struct nodes *nodes, const struct handle *handle,
			      char buffer[PATH_MAX])
{
	return nodes_path(nodes, handle->node, buffer) ? buffer : handle->path;
}

void nodes_close(struct nodes *nodes, struct handle *handle)
{
	struct node *node = handle->node;

	LIST_REMOVE(handle, link);
	nodes->handle_count--;
	close(handle->fd);
	free(handle);
	join_pool(nodes, node);
	if (!node->parent_id && pool_of(nodes, node))
		drop(nodes, node);
}
