#include "guest/mounts.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "guest/host_link.h"
#include "guest/mount_protocol.h"
#include "guest/mount_relay.h"

struct mount_spec {
	uint32_t port;
	bool read_only;
	char path[PATH_MAX];
};

struct mount {
	bool in_use;
	struct mount_spec spec;
	struct mount_relay relay;
};

/*
 * Any path may lead through a mount and so wait for the host, which the agent's loop must not do.
 * A thread does the work, and owns all of this while it is `busy`.
 */
static struct {
	atomic_bool busy;
	bool started;
	pthread_t thread;
	int asker_fd;
	struct mount_spec wanted[AGENT_MOUNTS_MAX];
	size_t wanted_count;
	struct mount mounts[AGENT_MOUNTS_MAX];
} state;

#define FOR_EACH_WANTED(spec)                                                                  \
	for (struct mount_spec *spec = state.wanted; spec < state.wanted + state.wanted_count; \
	     spec++)

static int parse_specs(struct frame rest, struct error *err)
{
	for (state.wanted_count = 0; rest.length; state.wanted_count++) {
		const char *path = (const char *)rest.payload + 2 * FRAME_WORD;
		struct mount_spec *spec = &state.wanted[state.wanted_count];

		if (state.wanted_count == AGENT_MOUNTS_MAX)
			return error_set(err, "it lists more than %d", AGENT_MOUNTS_MAX);
		if (rest.length <= 2 * FRAME_WORD || path[0] != '/' ||
		    !memchr(path, '\0', rest.length - 2 * FRAME_WORD) ||
		    !text_copy(spec->path, sizeof(spec->path), path))
			return error_set(err, "an entry has no absolute path");
		spec->port = frame_word(&rest, 0);
		spec->read_only = frame_word(&rest, 1);

		size_t length = 2 * FRAME_WORD + strlen(path) + 1;

		rest.payload += length;
		rest.length -= length;
	}
	return 0;
}

static bool is_inside(const char *path, const char *parent)
{
	const char *rest = text_after(path, parent);

	return rest && rest[0] == '/';
}

/* A mount inside another cannot stay: the directory under it goes stale with its parent. */
static const struct mount_spec *find_wish_for(const struct mount *mount)
{
	const struct mount_spec *found = NULL;

	ARRAY_FOR_EACH(other, state.mounts)
		if (other->in_use && is_inside(mount->spec.path, other->spec.path))
			return NULL;
	FOR_EACH_WANTED(spec)
	{
		if (is_inside(mount->spec.path, spec->path))
			return NULL;
		if (text_equal(spec->path, mount->spec.path) &&
		    spec->read_only == mount->spec.read_only)
			found = spec;
	}
	return mount_relay_is_mounted(&mount->relay) ? found : NULL;
}

/* Every relay is connected or stopped before any path is used, so no path waits for this thread. */
static void keep_or_remove_mounts(void)
{
	int streams[AGENT_MOUNTS_MAX];
	bool to_unmount[AGENT_MOUNTS_MAX] = { 0 };

	for (size_t i = 0; i < AGENT_MOUNTS_MAX; i++) {
		const struct mount *mount = &state.mounts[i];
		const struct mount_spec *wish = mount->in_use ? find_wish_for(mount) : NULL;

		streams[i] = wish ? host_link_dial(wish->port, 0, 0) : -1;
	}
	for (size_t i = 0; i < AGENT_MOUNTS_MAX; i++) {
		struct mount *mount = &state.mounts[i];

		if (streams[i] >= 0) {
			mount_relay_connect(&mount->relay, streams[i]);
		} else if (mount->in_use) {
			to_unmount[i] = mount_relay_is_mounted(&mount->relay);
			mount_relay_stop(&mount->relay);
			mount->in_use = false;
		}
	}
	for (size_t i = 0; i < AGENT_MOUNTS_MAX; i++)
		if (to_unmount[i])
			umount2(state.mounts[i].spec.path, MNT_FORCE | MNT_DETACH);
}

static int attach(struct mount *slot, const struct mount_spec *spec, struct error *err)
{
	unsigned long flags = MS_NOSUID | MS_NODEV | (spec->read_only ? MS_RDONLY : 0);
	char options[128];

	if (path_make_directories(spec->path, 0755) < 0)
		return error_errno(err, "cannot create the directory");

	AUTO_CLOSE int stream_fd = host_link_dial(spec->port, 0, 0);

	if (stream_fd < 0)
		return error_errno(err, "cannot reach the host's port %u", spec->port);

	AUTO_CLOSE int fuse_fd = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);

	if (fuse_fd < 0)
		return error_errno(err, "cannot open /dev/fuse");
	/* With no default_permissions, it is the host that decides who may do what. */
	text_format(options, sizeof(options),
		    "fd=%d,rootmode=%o,user_id=0,group_id=0,allow_other,max_read=%u", fuse_fd,
		    S_IFDIR, (unsigned int)MOUNT_DATA_MAX);
	if (mount("host", spec->path, "fuse.hutch", flags, options) < 0)
		return error_errno(err, "the kernel refuses");
	if (mount_relay_start(&slot->relay, fuse_fd, err) < 0) {
		umount2(spec->path, MNT_FORCE | MNT_DETACH);
		return -1;
	}
	take_fd(&fuse_fd);
	mount_relay_connect(&slot->relay, take_fd(&stream_fd));
	slot->spec = *spec;
	slot->in_use = true;
	return 0;
}

/* There is always a free slot, since each one in use is for another entry of the list. */
static int provide(const struct mount_spec *spec, struct error *err)
{
	struct mount *free_slot = NULL;
	bool is_there = false;
	struct stat status;

	ARRAY_FOR_EACH(mount, state.mounts) {
		is_there |= mount->in_use && text_equal(mount->spec.path, spec->path);
		if (!mount->in_use)
			free_slot = mount;
	}
	if (!is_there && attach(free_slot, spec, err) < 0)
		return -1;
	return stat(spec->path, &status) < 0 ? error_errno(err, "the host does not serve it") : 0;
}

static int apply(struct error *err)
{
	keep_or_remove_mounts();
	FOR_EACH_WANTED(spec)
	if (provide(spec, err) < 0)
		return error_prefix(err, "cannot mount on %s", spec->path);
	return 0;
}

static void *work(void *unused)
{
	AUTO_CLOSE int asker_fd = state.asker_fd;
	struct error err;
	int result = apply(&err);

	state.busy = false;
	request_answer(asker_fd, result < 0 ? &err : NULL);
	return NULL;
}

int mounts_serve(struct request *request, struct error *err)
{
	if (state.busy)
		return error_set(err, "an earlier one is still under way");
	/*
	 * A detached thread takes the C library's locks as it ends, which a new command would copy.
	 */
	if (state.started)
		pthread_join(state.thread, NULL);
	state.started = false;
	if (parse_specs(*request->frame, err) < 0)
		return -1;
	state.asker_fd = request_take_stream(request, err);
	if (state.asker_fd < 0)
		return -1;

	state.busy = true;
	errno = pthread_create(&state.thread, NULL, work, NULL);
	state.started = !errno;
	if (!state.started) {
		state.busy = false;
		error_format(err, ERROR_WITH_ERRNO, "cannot start a thread");
		request_answer(state.asker_fd, err);
		close_fd(&state.asker_fd);
	}
	return 0;
}
