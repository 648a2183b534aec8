/* Linux's Documentation/virt/kvm/devices/arm-vgic-v3.rst, and chapter 12 of the GIC's manual. */
#include "vmm/aarch64/gic.h"

#include "boot/aarch64/layout.h"

#define PRIVATE_IRQS 32
#define WORDS_MAX 96

#define DISTRIBUTOR KVM_DEV_ARM_VGIC_GRP_DIST_REGS
#define REDISTRIBUTOR KVM_DEV_ARM_VGIC_GRP_REDIST_REGS
#define INTERFACE KVM_DEV_ARM_VGIC_GRP_CPU_SYSREGS
#define LINE_LEVELS KVM_DEV_ARM_VGIC_GRP_LEVEL_INFO

/* A redistributor's second frame has the distributor's layout, for the private interrupts. */
#define FRAME 0x10000
#define ICC(crn, crm, op2) (3 << 14 | (crn) << 7 | (crm) << 3 | (op2))
#define ICC_CTLR ICC(12, 12, 4)
#define PRIORITY_BITS(ctlr) (((ctlr) >> 8 & 7) + 1)

/* Consecutive words of the controller's state. */
struct bank {
	uint32_t group;
	uint32_t offset;
	uint32_t words;		    /* 0 ends a list */
	uint32_t clear_offset;	    /* if writing the bank can only set bits */
	uint32_t priority_bits_min; /* if it exists only on hosts that have so many */
};

/*
 * In the order of loading, which has a line's trigger before its level and its pending bit. This is
 * also the order of the saved words, so a bank can be added only at the end.
 */
static const struct bank shared_banks[] = {
	{ DISTRIBUTOR, 0x0000, 1 },		       /* control */
	{ DISTRIBUTOR, 0x0084, 1 },		       /* group */
	{ DISTRIBUTOR, 0x0104, 1, 0x0184 },	       /* enabled */
	{ DISTRIBUTOR, 0x6100, 2 * GIC_SHARED_IRQS },  /* routing */
	{ DISTRIBUTOR, 0x0c08, GIC_SHARED_IRQS / 16 }, /* trigger */
	{ LINE_LEVELS, PRIVATE_IRQS, 1 },
	{ DISTRIBUTOR, 0x0204, 1 },		      /* pending */
	{ DISTRIBUTOR, 0x0304, 1, 0x0384 },	      /* active */
	{ DISTRIBUTOR, 0x0420, GIC_SHARED_IRQS / 4 }, /* priority */
	{ 0 },
};

static const struct bank private_banks[] = {
	{ REDISTRIBUTOR, FRAME + 0x080, 1 },
	{ REDISTRIBUTOR, FRAME + 0x100, 1, FRAME + 0x180 },
	{ REDISTRIBUTOR, FRAME + 0xc00, PRIVATE_IRQS / 16 },
	{ LINE_LEVELS, 0, 1 },
	{ REDISTRIBUTOR, FRAME + 0x200, 1 },
	{ REDISTRIBUTOR, FRAME + 0x300, 1, FRAME + 0x380 },
	{ REDISTRIBUTOR, FRAME + 0x400, PRIVATE_IRQS / 4 },
	{ INTERFACE, ICC(12, 12, 5), 1 }, /* system registers enabled */
	{ INTERFACE, ICC_CTLR, 1 },
	{ INTERFACE, ICC(12, 12, 6), 2 }, /* groups enabled */
	{ INTERFACE, ICC(4, 6, 0), 1 },	  /* priority mask */
	{ INTERFACE, ICC(12, 8, 3), 1 },  /* binary points */
	{ INTERFACE, ICC(12, 12, 3), 1 },
	{ INTERFACE, ICC(12, 8, 4), 1 }, /* active priorities of group 0, */
	{ INTERFACE, ICC(12, 8, 5), 1, .priority_bits_min = 6 },
	{ INTERFACE, ICC(12, 8, 6), 2, .priority_bits_min = 7 },
	{ INTERFACE, ICC(12, 9, 0), 1 }, /* and of group 1 */
	{ INTERFACE, ICC(12, 9, 1), 1, .priority_bits_min = 6 },
	{ INTERFACE, ICC(12, 9, 2), 2, .priority_bits_min = 7 },
	{ 0 },
};

enum {
	RECORD_SHARED = 1,
	RECORD_PRIVATE,
};

struct saved_words {
	uint32_t count;
	uint64_t values[WORDS_MAX];
};

static const struct state_field saved_fields[] = {
	STATE_BYTES(1, struct saved_words, values, count),
	STATE_END,
};

static int access_attribute(int gic_fd, unsigned long request, uint32_t group, uint64_t attribute,
			    void *value, struct error *err)
{
	struct kvm_device_attr access = { .group = group,
					  .attr = attribute,
					  .addr = (uintptr_t)value };

	if (ioctl(gic_fd, request, &access) < 0)
		return error_errno(err, "cannot %s attribute %#jx in the GIC's group %u",
				   request == KVM_SET_DEVICE_ATTR ? "set" : "read",
				   (uintmax_t)attribute, group);
	return 0;
}

static int set_attribute(int gic_fd, uint32_t group, uint64_t attribute, uint64_t value,
			 struct error *err)
{
	return access_attribute(gic_fd, KVM_SET_DEVICE_ATTR, group, attribute, &value, err);
}

int gic_create(const struct kvm *kvm, unsigned int vcpu_count, struct error *err)
{
	struct kvm_create_device device = { .type = KVM_DEV_TYPE_ARM_VGIC_V3 };

	if (ioctl(kvm->vm_fd, KVM_CREATE_DEVICE, &device) < 0)
		return errno == ENODEV ?
			       error_set(err, "this host has no GICv3, which hutch needs") :
			       error_errno(err, "cannot create a GICv3");

	AUTO_CLOSE int fd = (int)device.fd;

	if (set_attribute(fd, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_DIST,
			  LAYOUT_GIC_DISTRIBUTOR, err) < 0 ||
	    set_attribute(fd, KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_REDIST,
			  LAYOUT_GIC_REDISTRIBUTORS(vcpu_count), err) < 0 ||
	    set_attribute(fd, KVM_DEV_ARM_VGIC_GRP_NR_IRQS, 0, PRIVATE_IRQS + GIC_SHARED_IRQS,
			  err) < 0 ||
	    set_attribute(fd, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT, 0, err) < 0)
		return -1;
	return take_fd(&fd);
}

/* A vCPU is named by its affinity, and a system register is the next by 1, not by its size. */
static uint64_t attribute_of(const struct bank *bank, unsigned int vcpu, uint32_t offset,
			     unsigned int word)
{
	return (uint64_t)layout_affinity(vcpu) << KVM_DEV_ARM_VGIC_V3_MPIDR_SHIFT |
	       (offset + word * (bank->group == INTERFACE ? 1 : sizeof(uint32_t)));
}

static int save_bank(int gic_fd, const struct bank *bank, unsigned int vcpu, uint64_t *values,
		     struct error *err)
{
	for (unsigned int word = 0; word < bank->words; word++)
		if (access_attribute(gic_fd, KVM_GET_DEVICE_ATTR, bank->group,
				     attribute_of(bank, vcpu, bank->offset, word), &values[word],
				     err) < 0)
			return -1;
	return 0;
}

static int load_bank(int gic_fd, const struct bank *bank, unsigned int vcpu, uint64_t *values,
		     struct error *err)
{
	if (bank->clear_offset &&
	    set_attribute(gic_fd, bank->group, attribute_of(bank, vcpu, bank->clear_offset, 0),
			  UINT32_MAX, err) < 0)
		return -1;
	for (unsigned int word = 0; word < bank->words; word++)
		if (set_attribute(gic_fd, bank->group, attribute_of(bank, vcpu, bank->offset, word),
				  values[word], err) < 0)
			return -1;
	return 0;
}

/* Returns how many words the banks have. A bank that does not exist has its words all the same. */
static int for_each_bank(int gic_fd, const struct bank *banks, unsigned int vcpu,
			 __typeof__(save_bank) *transfer, uint64_t *values, struct error *err)
{
	unsigned int count = 0, priority_bits = 0;

	for (const struct bank *bank = banks; bank->words; count += bank++->words) {
		if (priority_bits >= bank->priority_bits_min &&
		    transfer(gic_fd, bank, vcpu, values + count, err) < 0)
			return -1;
		if (bank->group == INTERFACE && bank->offset == ICC_CTLR)
			priority_bits = PRIORITY_BITS(values[count]);
	}
	return (int)count;
}

static int save_part(int gic_fd, uint16_t tag, const struct bank *banks, unsigned int vcpu,
		     struct buf *out, struct error *err)
{
	struct saved_words saved = { 0 };
	int count = for_each_bank(gic_fd, banks, vcpu, save_bank, saved.values, err);

	if (count < 0)
		return -1;
	saved.count = (uint32_t)count;
	state_save_record(out, tag, saved_fields, &saved);
	return 0;
}

static int load_part(int gic_fd, uint16_t tag, const struct bank *banks, unsigned int vcpu,
		     struct state_reader *in, struct error *err)
{
	struct saved_words saved = { 0 };

	if (state_load_record(in, tag, saved_fields, &saved, err) < 0)
		return -1;
	return for_each_bank(gic_fd, banks, vcpu, load_bank, saved.values, err);
}

int gic_save(int gic_fd, unsigned int vcpu_count, struct buf *out, struct error *err)
{
	if (save_part(gic_fd, RECORD_SHARED, shared_banks, 0, out, err) < 0)
		return -1;
	for (unsigned int vcpu = 0; vcpu < vcpu_count; vcpu++)
		if (save_part(gic_fd, RECORD_PRIVATE, private_banks, vcpu, out, err) < 0)
			return -1;
	return 0;
}

int gic_load(int gic_fd, unsigned int vcpu_count, struct state_reader in, struct error *err)
{
	if (load_part(gic_fd, RECORD_SHARED, shared_banks, 0, &in, err) < 0)
		return -1;
	for (unsigned int vcpu = 0; vcpu < vcpu_count; vcpu++)
		if (load_part(gic_fd, RECORD_PRIVATE, private_banks, vcpu, &in, err) < 0)
			return -1;
	return in.left ? error_set(err, "unknown records follow the GIC's state") : 0;
}
