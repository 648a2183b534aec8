#include "sandbox/keeper/machine.h"

#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/cache.h"
#include "sandbox/host.h"
#include "sandbox/keeper/agent.h"
#include "sandbox/keeper/explain.h"
#include "sandbox/keeper/rest.h"
#include "sandbox/record.h"
#include "sandbox/sandbox.h"
#include "sandbox/units.h"

/* In the jail. */
#define NEW_STATE_FILE "new." STATE_FILE
#define NEW_MEMORY_FILE "new." MEMORY_FILE

#define GUEST_CID 3

/* Far more than hardware needs, as the lab is fifty times slower. */
#define PATIENCE_MS 60000
#define PATIENCE_PER_CPU_OR_GIB_MS 5000

/*
 * A panic resets the machine at once, which ends the monitor. Only errors reach the console. Free
 * memory is reported in runs of 256 KiB: with the default 4 MiB, the last 128 MiB never would be.
 */
#define KERNEL_ARGUMENTS "quiet panic=-1 swiotlb=noforce page_reporting.page_reporting_order=6"
#define INIT_ARGUMENTS "--image /dev/vda --disk /dev/vdb --egress"

/* Leaves room for the two that a merge adds on its way. */
#define LAYERS_MAX_HIGHEST (LAYERS_MAX - 2)
#define LAYERS_MAX_LOWEST 3

static int read_variables(struct machine *machine, struct error *err)
{
	const char *patience = getenv("HUTCH_BOOT_TIMEOUT"), *layers = getenv("HUTCH_LAYERS_MAX");

	if (patience && *patience && units_time_ms(&machine->patience_ms, patience, err) < 0)
		return error_prefix(err, "HUTCH_BOOT_TIMEOUT");
	if (layers && *layers &&
	    (!text_to_u64(layers, LAYERS_MAX_HIGHEST, &machine->layers_max) ||
	     machine->layers_max < LAYERS_MAX_LOWEST))
		return error_set(err, "HUTCH_LAYERS_MAX: '%s' is not a number from %d to %d",
				 layers, LAYERS_MAX_LOWEST, LAYERS_MAX_HIGHEST);
	return 0;
}

static int find_installation(struct machine *machine, struct error *err)
{
	struct installation *found = &machine->installation;

	if (paths_find_installation(found, err) < 0)
		return -1;
	machine->identities =
		json_pack("{s:o, s:o, s:o}", "monitor", cache_identify(found->vmm), "kernel",
			  cache_identify(found->kernel), "initrd", cache_identify(found->initrd));
	return 0;
}

static void serve_background(struct watch *watch, uint32_t events)
{
	loop_run_once(&container_of(watch, struct machine, background_watch)->background, 0);
}

int machine_init(struct machine *machine, struct entry *sandbox, struct loop *loop,
		 const sigset_t *interrupts, struct error *err)
{
	*machine = (struct machine){ sandbox, loop, .layers_max = LAYERS_MAX_HIGHEST,
				     .spare_uid = jail_spare_uid(), .spare_agent_fd = -1 };
	monitor_init(&machine->monitor, interrupts, &machine->background);
	if (loop_init(&machine->background, err) < 0)
		return -1;
	if (watch_start(&machine->background_watch, loop, machine->background.epoll_fd, EPOLLIN,
			serve_background) < 0)
		return error_errno(err, "cannot watch the keeper's services");

	uint64_t size =
		sandbox_number(sandbox, "cpus") - 1 + sandbox_number(sandbox, "memory_mib") / 1024;

	machine->patience_ms = PATIENCE_MS + size * PATIENCE_PER_CPU_OR_GIB_MS;
	return read_variables(machine, err) < 0 ? -1 : find_installation(machine, err);
}

void machine_kill(struct machine *machine)
{
	close_fd(&machine->spare_agent_fd);
	machine->top_is_in_doubt = false;
	monitor_destroy(&machine->monitor);
}

/* It can write only to the top layer. */
static int start_monitor(struct machine *machine, bool will_restore, struct error *err)
{
	struct monitor *monitor = &machine->monitor;
	const char *program = basename(machine->installation.vmm);
	const char *top = layers_top(&machine->layers);

	monitor_set_timeout(monitor, machine->patience_ms);
	if (jail_create(&monitor->jail, machine->sandbox, program, machine->spare_uid, err) < 0 ||
	    jail_lend(&monitor->jail, machine->sandbox, top, top, err) < 0)
		return -1;
	return monitor_start(monitor, machine->loop, program, will_restore, err);
}

static int ask(struct machine *machine, const char *method, const char *path, json_t *body,
	       struct error *err)
{
	if (rest_request(&machine->monitor, method, path, body, err) < 0)
		return explain_failed_request(machine, err);
	return 0;
}

static json_t *layer_paths(const struct layers *layers, unsigned int count)
{
	json_t *paths = json_array();

	for (unsigned int i = 0; i < count; i++)
		record_append(&paths, json_sprintf("/%s", layers->names[i].file));
	return paths;
}

/* What a boot asks of the monitor, in order, but for the layers. */
static json_t *boot_requests(const struct machine *machine)
{
	bool is_traced = !record_flag(sandbox_spec(machine->sandbox), SANDBOX_UNTRACED);

	return json_pack(
		"{s:{s:I, s:I}, s:{s:s, s:s, s:s+++}, s:{s:s, s:s, s:b, s:b}, s:{s:s, s:s, s:b, s:s},"
		" s:{s:i, s:s}, s:{s:i, s:b, s:b}, s:{s:s}}",
		/* clang-format off */
		"/machine-config",
			"vcpu_count", (json_int_t)sandbox_number(machine->sandbox, "cpus"),
			"mem_size_mib", (json_int_t)sandbox_number(machine->sandbox, "memory_mib"),
		"/boot-source",
			"kernel_image_path", "/" MACHINE_KERNEL,
			"initrd_path", "/" MACHINE_INITRD,
			"boot_args", KERNEL_ARGUMENTS " ", host_guest_arguments, " -- " INIT_ARGUMENTS,
				is_traced ? " --trace" : "",
		"/drives/image",
			"drive_id", "image",
			"path_on_host", "/" IMAGE_FILE,
			"is_root_device", false,
			"is_read_only", true,
		"/drives/disk",
			"drive_id", "disk",
			"path_on_host", "/" BLANK_DISK_FILE,
			"is_root_device", false,
			"cache_type", "Writeback",
		"/vsock",
			"guest_cid", GUEST_CID,
			"uds_path", "/" MACHINE_VSOCK_SOCKET,
		"/balloon",
			"amount_mib", 0,
			"deflate_on_oom", true,
			"free_page_reporting", true,
		"/actions",
			"action_type", "InstanceStart");
	/* clang-format on */
}

json_t *machine_boot_inputs(const struct machine *machine)
{
	return json_pack("{s:s, s:o, s:O, s:s?, s:I}", "what", "boot", "requests",
			 boot_requests(machine), "files", machine->identities, "image_id",
			 record_text(sandbox_spec(machine->sandbox), "image_id"), "disk_mib",
			 (json_int_t)sandbox_number(machine->sandbox, "disk_mib"));
}

static int configure_and_start(struct machine *machine, struct error *err)
{
	json_auto_t *requests = boot_requests(machine);
	const char *path;
	json_t *body;

	if (record_set(json_object_get(requests, "/drives/disk"), "layers",
		       layer_paths(&machine->layers, machine->layers.count), err) < 0)
		return -1;
	json_object_foreach(requests, path, body)
		if (ask(machine, "PUT", path, json_incref(body), err) < 0)
			return -1;
	return 0;
}

int machine_boot(struct machine *machine, struct error *err)
{
	struct layers *layers = &machine->layers;

	sandbox_drop_memory(machine->sandbox);
	if (layers_recover(machine->sandbox, layers, err) < 0 ||
	    (layers->count >= machine->layers_max &&
	     layers_merge(machine->sandbox, layers, layers->count - 1, err) < 0))
		return -1;
	if (start_monitor(machine, false, err) < 0)
		return -1;
	if (configure_and_start(machine, err) < 0 || agent_await(machine, err) < 0)
		return explain_failed_boot(machine, err);
	return 0;
}

int machine_restore(struct machine *machine, struct error *err)
{
	struct layers *layers = &machine->layers;

	if (layers_list(machine->sandbox, layers, err) < 0 ||
	    layers_push(machine->sandbox, layers, err) < 0 || start_monitor(machine, true, err) < 0)
		return -1;

	json_t *load = json_pack("{s:s, s:{s:s, s:s}, s:[{s:s, s:o, s:s+}], s:b}", "snapshot_path",
				 "/" STATE_FILE, "mem_backend", "backend_type", "File",
				 "backend_path", "/" MEMORY_FILE, "drive_overrides", "drive_id",
				 "disk", "layers", layer_paths(layers, layers->count - 1),
				 "top_layer", "/", layers_top(layers), "resume_vm", true);

	if (ask(machine, "PUT", "/snapshot/load", load, err) < 0)
		return -1;
	sandbox_drop_memory(machine->sandbox);
	return agent_await(machine, err) < 0 ? explain_loss(machine, err) : 0;
}

int machine_set_paused(struct machine *machine, bool paused, struct error *err)
{
	monitor_set_timeout(&machine->monitor, machine->patience_ms);
	return ask(machine, "PATCH", "/vm",
		   json_pack("{s:s}", "state", paused ? "Paused" : "Resumed"), err);
}

static int lend_new_file(struct jail *jail, struct entry *draft, const char *file, const char *name,
			 struct error *err)
{
	return entry_create_file(draft, file, err) < 0 ? -1 :
							 jail_lend(jail, draft, file, name, err);
}

/*
 * The monitor fills in files that are the draft's already, so no name that it could change counts.
 */
static int write_snapshot(struct machine *machine, struct entry *draft, struct error *err)
{
	struct jail *jail = &machine->monitor.jail;
	const char *top = layers_top(&machine->layers);

	if (jail_lend(jail, machine->sandbox, top, top, err) < 0 ||
	    lend_new_file(jail, draft, STATE_FILE, NEW_STATE_FILE, err) < 0 ||
	    lend_new_file(jail, draft, MEMORY_FILE, NEW_MEMORY_FILE, err) < 0)
		return -1;

	json_t *create = json_pack("{s:s, s:s, s:b, s:[{s:s, s:s+}]}", "snapshot_path",
				   "/" NEW_STATE_FILE, "mem_file_path", "/" NEW_MEMORY_FILE, "live",
				   true, "drives", "drive_id", "disk", "top_layer", "/", top);

	monitor_set_timeout(&machine->monitor, UINT64_MAX);
	return ask(machine, "PUT", "/snapshot/create", create, err);
}

/* What fails here is tried again by the next snapshot. */
static int back_out(struct machine *machine, struct error *err)
{
	struct layers *layers = &machine->layers;
	const char *top = layers_top(layers);

	if (machine->top_is_in_doubt && layers_drop_unused_top(machine->sandbox, layers, err) < 0)
		return -1;
	if (layers_top(layers) != top)
		jail_take_back(&machine->monitor.jail, top);
	machine->top_is_in_doubt = false;
	return 0;
}

/*
 * mincore() calls every page resident to a process that could never write the file, so the next
 * snapshot would read all of RAM. It goes by the mode alone: the bind is what keeps monitors from
 * writing, and the store's directories keep out everyone else.
 */
static int seal_memory(const struct jail *jail, struct entry *draft, struct error *err)
{
	if (entry_seal(draft, MEMORY_FILE, err) < 0)
		return -1;
	if (jail->uid && fchmodat(draft->fd, MEMORY_FILE, DEFFILEMODE, 0) < 0)
		return error_errno(err, "cannot change the mode of a snapshot's memory");
	return 0;
}

int machine_save(struct machine *machine, struct entry *draft, struct error *err)
{
	struct layers *layers = &machine->layers;
	struct jail *jail = &machine->monitor.jail;

	if (back_out(machine, err) < 0 || layers_push(machine->sandbox, layers, err) < 0)
		return -1;

	int result = write_snapshot(machine, draft, err);

	jail_take_back(jail, NEW_STATE_FILE);
	jail_take_back(jail, NEW_MEMORY_FILE);
	if (result < 0) {
		/* A monitor that was cut off may yet move to the new layer. */
		machine->top_is_in_doubt = true;
		if (err->code != EINTR)
			back_out(machine, &(struct error){ 0 });
		return -1;
	}
	for (unsigned int i = 0; i + 1 < layers->count; i++)
		if (entry_seal(machine->sandbox, layers->names[i].file, err) < 0)
			return -1;
	jail_take_back(jail, layers->names[layers->count - 2].file);
	if (entry_seal(draft, STATE_FILE, err) < 0 || seal_memory(jail, draft, err) < 0)
		return -1;
	return layers_share(machine->sandbox, layers, layers->count - 1, draft, err);
}

int machine_resume_from(struct machine *machine, const struct entry *saved, struct error *err)
{
	struct layers *layers = &machine->layers;

	machine_kill(machine);
	sandbox_drop_memory(machine->sandbox);
	if (layers_pop(machine->sandbox, layers, err) < 0)
		return -1;
	/* With no room for a merge, the machine is better restored on the layers as they are. */
	(void)!layers_merge(machine->sandbox, layers, layers->count, err);
	if (entry_share(saved, STATE_FILE, machine->sandbox, err) < 0 ||
	    entry_share(saved, MEMORY_FILE, machine->sandbox, err) < 0)
		return -1;
	return machine_restore(machine, err);
}
