#include "vmm/spec.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "vmm/arch.h"

void spec_init(struct vm_spec *spec)
{
	spec->machine = (struct machine_config){ .vcpu_count = 1, .mem_size_mib = 128 };
	spec->cpu = NULL;
	spec->kernel_fd = -1;
	spec->initrd_fd = -1;
	spec->device_count = 0;
	spec->mmds = (struct mmds){ 0 };
}

static void free_device(struct spec_device *device)
{
	if (device->dev)
		device->dev->ops->destroy(device->dev);
	if (device->config.kind == DEVICE_BLK)
		buf_free(&device->config.blk.layers);
	free(device);
}

void spec_destroy(struct vm_spec *spec)
{
	while (spec->device_count)
		free_device(spec->devices[--spec->device_count]);
	mmds_store_destroy(&spec->mmds.store);
	close_fd(&spec->kernel_fd);
	close_fd(&spec->initrd_fd);
	free(take_pointer(&spec->cpu));
}

int spec_check_balloon(const struct machine_config *machine, uint32_t amount_mib, struct error *err)
{
	if (amount_mib > machine->mem_size_mib)
		return error_set(err,
				 "the balloon's amount_mib, %u, is more than mem_size_mib, %ju",
				 amount_mib, (uintmax_t)machine->mem_size_mib);
	return 0;
}

int spec_set_machine(struct vm_spec *spec, const struct machine_config *config, struct error *err)
{
	const struct spec_device *balloon = spec_find_device(spec, DEVICE_BALLOON, "");

	if (config->vcpu_count < 1 || config->vcpu_count > VM_VCPUS_MAX)
		return error_set(err, "vcpu_count must be from 1 to %d", VM_VCPUS_MAX);
	if (arch_check_machine(config, err) < 0)
		return -1;
	if (config->mem_size_mib < 1 || config->mem_size_mib > MEM_SIZE_MAX_MIB)
		return error_set(err, "mem_size_mib must be from 1 to %ju",
				 (uintmax_t)MEM_SIZE_MAX_MIB);
	if (config->huge_pages != HUGE_PAGES_NONE && config->mem_size_mib % (HUGE_PAGE_SIZE / MIB))
		return error_set(err, "mem_size_mib must be even with huge_pages");
	if (balloon && spec_check_balloon(config, balloon->config.balloon.amount_mib, err) < 0)
		return -1;
	spec->machine = *config;
	return 0;
}

int spec_set_cpu(struct vm_spec *spec, const struct cpu_config *config, struct error *err)
{
	if (arch_check_cpu(config, err) < 0)
		return -1;
	if (!spec->cpu)
		spec->cpu = malloc(sizeof(*config));
	if (!spec->cpu)
		return error_errno(err, "cannot hold the CPU configuration");
	*spec->cpu = *config;
	return 0;
}

static int open_boot_file(const char *field, const char *path, struct error *err)
{
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat info;

	if (fd < 0 || fstat(fd, &info) < 0)
		return error_errno(err, "%s: cannot open %s", field, path);
	if (!S_ISREG(info.st_mode))
		return error_set(err, "%s: %s is not a regular file", field, path);
	return take_fd(&fd);
}

int spec_set_boot(struct vm_spec *spec, const struct boot_config *config, struct error *err)
{
	AUTO_CLOSE int kernel_fd = open_boot_file("kernel_image_path", config->kernel_path, err);
	int initrd_fd = -1;

	if (kernel_fd < 0)
		return -1;
	if (config->initrd_path[0]) {
		initrd_fd = open_boot_file("initrd_path", config->initrd_path, err);
		if (initrd_fd < 0)
			return -1;
	}
	close_fd(&spec->kernel_fd);
	close_fd(&spec->initrd_fd);
	spec->kernel_fd = take_fd(&kernel_fd);
	spec->initrd_fd = initrd_fd;
	spec->boot = *config;
	return 0;
}

const char *spec_device_id(const struct device_config *config)
{
	switch (config->kind) {
	case DEVICE_BLK:
		return config->blk.id;
	case DEVICE_NET:
		return config->net.id;
	default:
		return "";
	}
}

static bool is_device(const struct device_config *config, enum device_kind kind, const char *id)
{
	return config->kind == kind && text_equal(spec_device_id(config), id);
}

struct spec_device *spec_find_device(const struct vm_spec *spec, enum device_kind kind,
				     const char *id)
{
	for (unsigned int i = 0; i < spec->device_count; i++)
		if (is_device(&spec->devices[i]->config, kind, id))
			return spec->devices[i];
	return NULL;
}

static struct virtio_dev *open_device(const struct device_config *config,
				      const struct virtio_dev *replaced, struct error *err)
{
	switch (config->kind) {
	case DEVICE_BALLOON:
		return balloon_open(&config->balloon, err);
	case DEVICE_BLK:
		return blk_open(&config->blk, replaced, err);
	case DEVICE_NET:
		return net_open(&config->net, replaced, err);
	case DEVICE_VSOCK:
		return vsock_open(&config->vsock, replaced, err);
	case DEVICE_RNG:
		break;
	}
	return rng_open(&config->rng, err);
}

static bool is_root_drive(const struct device_config *config)
{
	return config->kind == DEVICE_BLK && config->blk.is_root;
}

const struct blk_config *spec_root_drive(const struct vm_spec *spec)
{
	for (unsigned int i = 0; i < spec->device_count; i++)
		if (is_root_drive(&spec->devices[i]->config))
			return &spec->devices[i]->config.blk;
	return NULL;
}

/* Whether two different devices can be in one machine. */
static int check_pair(const struct device_config *added, const struct device_config *old,
		      struct error *err)
{
	if (is_root_drive(added) && is_root_drive(old))
		return error_set(err, "is_root_device: drive %s is the root device already",
				 old->blk.id);
	if (added->kind == DEVICE_NET && old->kind == DEVICE_NET && added->net.mac.is_set &&
	    !memcmp(&added->net.mac, &old->net.mac, sizeof(added->net.mac)))
		return error_set(err, "guest_mac: interface %s has that address already",
				 old->net.id);
	return 0;
}

/* Returns the index of the device that this one replaces, or else the first free index. */
static int find_slot(const struct vm_spec *spec, const struct device_config *config,
		     struct error *err)
{
	unsigned int slot = spec->device_count;

	if (config->kind == DEVICE_BALLOON &&
	    spec_check_balloon(&spec->machine, config->balloon.amount_mib, err) < 0)
		return -1;
	for (unsigned int i = 0; i < spec->device_count; i++) {
		const struct device_config *other = &spec->devices[i]->config;

		if (is_device(other, config->kind, spec_device_id(config)))
			slot = i;
		else if (check_pair(config, other, err) < 0)
			return -1;
	}
	if (slot == VM_DEVICES_MAX)
		return error_set(err, "a machine can have at most %d devices", VM_DEVICES_MAX);
	return (int)slot;
}

static int rank(const struct device_config *config)
{
	return 2 * (int)config->kind + !is_root_drive(config);
}

/*
 * Moves a device to its place. A drive keeps its place among its kind. An interface trades places
 * with the last one, so that the guest numbers them as it would in Firecracker.
 */
static void settle(struct vm_spec *spec, unsigned int i)
{
	struct spec_device **devices = spec->devices, *moved = devices[i];
	int own = rank(&moved->config);

	for (; i > 0 && rank(&devices[i - 1]->config) > own; i--)
		devices[i] = devices[i - 1];

	unsigned int place = i;

	if (moved->config.kind == DEVICE_NET)
		while (place + 1 < spec->device_count && rank(&devices[place + 1]->config) == own)
			place++;
	devices[i] = devices[place];
	devices[place] = moved;
}

static void retire(struct spec_device *old, const struct spec_device *successor)
{
	const char *path = old->config.vsock.uds_path;

	if (old->config.kind == DEVICE_VSOCK && vsock_listens_at(old->dev, path) &&
	    !vsock_listens_at(successor->dev, path))
		unlink(path);
	if (old->config.kind == DEVICE_NET && net_has_mmds(old->dev))
		log_warn("Interface %s is replaced, and has no metadata service until the next "
			 "PUT /mmds/config.",
			 old->config.net.id);
	free_device(old);
}

static void tidy_limits(struct device_config *config)
{
	if (config->kind == DEVICE_BLK)
		limiter_config_tidy(&config->blk.limits);
	if (config->kind == DEVICE_RNG)
		limiter_config_tidy(&config->rng.limits);
	if (config->kind == DEVICE_NET) {
		limiter_config_tidy(&config->net.rx_limits);
		limiter_config_tidy(&config->net.tx_limits);
	}
}

/* One that is not open yet, with its own copy of the configuration. */
static struct spec_device *new_device(const struct device_config *config, struct error *err)
{
	struct spec_device *device = malloc(sizeof(*device));
	struct buf layers = { 0 };

	if (device && config->kind == DEVICE_BLK)
		TEXT_LIST_FOR_EACH(path, &config->blk.layers)
			text_list_add(&layers, path);
	if (!device || layers.failed) {
		error_set(err, "cannot add a device: out of memory");
		buf_free(&layers);
		free(device);
		return NULL;
	}
	*device = (struct spec_device){ .config = *config };
	tidy_limits(&device->config);
	if (config->kind == DEVICE_BLK)
		device->config.blk.layers = layers;
	return device;
}

int spec_put_device(struct vm_spec *spec, const struct device_config *config, struct error *err)
{
	if (config->kind == DEVICE_BLK && strpbrk(config->blk.partuuid, " \t\n\v\f\r\""))
		return error_set(err, "partuuid must be one word of the kernel's command line");

	int slot = find_slot(spec, config, err);

	if (slot < 0)
		return -1;

	struct spec_device *old = slot < (int)spec->device_count ? spec->devices[slot] : NULL;
	struct spec_device *device = new_device(config, err);

	if (!device)
		return -1;
	device->dev = open_device(config, old ? old->dev : NULL, err);
	if (!device->dev) {
		free_device(device);
		return -1;
	}

	if (old)
		retire(old, device);
	else
		spec->device_count++;
	spec->devices[slot] = device;
	settle(spec, (unsigned int)slot);
	return 0;
}
