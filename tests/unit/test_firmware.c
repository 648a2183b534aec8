/* The ACPI and MP tables, found as a kernel finds them. Intel's iasl is the judge of ACPI. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/text.h"
#include "boot/x86_64/aml.h"
#include "boot/x86_64/layout.h"
#include "tests/unit/boot_rig.h"

static const struct boot_platform platforms[] = { { 1, 0 }, { 2, 1 }, { 32, LAYOUT_VIRTIO_MAX } };

static uint64_t number_at(uint64_t address, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, rig_at(address, size), size);
	return value;
}

static void assert_summed(uint64_t address, size_t length, const char *signature)
{
	const uint8_t *bytes = rig_at(address, length);
	uint8_t sum = 0;

	ck_assert_mem_eq(bytes, signature, strlen(signature));
	for (size_t i = 0; i < length; i++)
		sum += bytes[i];
	ck_assert_uint_eq(sum, 0);
}

static uint64_t save_table(uint64_t pointer, const char *signature)
{
	uint64_t table = number_at(pointer, 8), length = number_at(table + 4, 4);
	AUTO_CLOSE int fd = creat(signature, 0600);

	assert_summed(table, length, signature);
	ck_assert(table > LAYOUT_ACPI && table + length <= LAYOUT_KERNEL_MIN);
	ck_assert_int_eq(fd_write_all(fd, rig_at(table, length), length), 0);
	return table;
}

/* Leaves each table in a file named by its signature. */
static void save_tables(const struct boot_platform *platform)
{
	rig.platform = *platform;
	assert_ok(rig_load());
	assert_summed(0xe0000, 20, "RSD PTR ");
	assert_summed(0xe0000, 36, "RSD PTR ");

	uint64_t xsdt = save_table(0xe0000 + 24, "XSDT");

	ck_assert_uint_eq(number_at(xsdt + 4, 4), 36 + 2 * 8);
	save_table(save_table(xsdt + 36, "FACP") + 140, "DSDT");
	save_table(xsdt + 44, "APIC");
}

/* What iasl makes of a table, on one line, without spaces, comments or offsets. */
static struct buf disassemble(const char *signature)
{
	char command[256];

	text_format(command, sizeof(command),
		    "iasl -d %s >/dev/null 2>&1 && "
		    "sed -E 's,//.*|/\\*.*\\*/|^\\[[^]]*\\],,g' %s.dsl | tr -d ' \\n'",
		    signature, signature);
	return rig_output_of(command);
}

PRINTF(3, 4) static void assert_count(const struct buf *text, size_t count, const char *format, ...)
{
	char wanted[512];
	size_t found = 0;
	va_list args;

	va_start(args, format);
	vsnprintf(wanted, sizeof(wanted), format, args);
	va_end(args);
	for (const char *at = (const char *)text->data; (at = strstr(at, wanted)); at++)
		found++;
	ck_assert_msg(found == count, "%zu times, not %zu: %s", found, count, wanted);
}

TEST_EACH(test_iasl_disassembles_and_recompiles_every_table_without_complaint,
	  ARRAY_SIZE(platforms))
{
	save_tables(&platforms[_i]);

	AUTO_BUF struct buf read = rig_output_of("iasl -d XSDT FACP APIC DSDT 2>&1 && cat *.dsl");
	/*
	 * Firecracker's id for VMGenID, which guests look for, does not end in hexadecimal digits.
	 */
	AUTO_BUF struct buf built = rig_output_of("sed -i s/VMGENCTR/VMGE0000/ DSDT.dsl && "
						  "for t in *.dsl; do iasl $t 2>&1 || exit; done");
	const char *const complaints[] = { "error", "warning", "invalid", "incorrect", "****" };

	ARRAY_FOR_EACH(word, complaints)
		ck_assert_msg(!strcasestr((char *)read.data, *word), "%.500s",
			      strcasestr((char *)read.data, *word));
	assert_count(&built, 4, " 0 Errors, 0 Warnings, 0 Remarks");
}

TEST(test_fadt_is_hardware_reduced_and_has_the_reset_and_sleep_ports)
{
	const char *byte_port =
		"[GenericAddressStructure]SpaceID:01[SystemIO]BitWidth:08BitOffset:00"
		"EncodedAccessWidth:01[ByteAccess:8]Address:0000000000000";

	save_tables(&platforms[0]);

	AUTO_BUF struct buf fadt = disassemble("FACP");

	assert_count(&fadt, 1, "HardwareReduced(V5):1");
	assert_count(&fadt, 1, "VGANotPresent(V4):1");
	assert_count(&fadt, 1, "CMOSRTCNotPresent(V5):1");
	assert_count(&fadt, 1, "ResetRegisterSupported(V2):1");
	assert_count(&fadt, 1, "ResetRegister:%s064Valuetocausereset:FE", byte_port);
	assert_count(&fadt, 1, "SleepControlRegister:%s600", byte_port);
	assert_count(&fadt, 1, "SleepStatusRegister:%s600", byte_port);
}

TEST_EACH(test_madt_lists_each_vcpu_and_the_io_apic, ARRAY_SIZE(platforms))
{
	save_tables(&platforms[_i]);

	AUTO_BUF struct buf madt = disassemble("APIC");

	assert_count(&madt, platforms[_i].vcpu_count, "ProcessorEnabled:1");
	for (unsigned int id = 0; id < platforms[_i].vcpu_count; id++)
		assert_count(&madt, 1, "ProcessorID:%02XLocalApicID:%02X", id, id);
	assert_count(&madt, 1, "Address:FEC00000Interrupt:00000000");
}

TEST_EACH(test_dsdt_lists_each_device_with_its_resources, ARRAY_SIZE(platforms))
{
	const char *irq = "Interrupt(ResourceConsumer,Edge,ActiveHigh,Exclusive,,,)";

	save_tables(&platforms[_i]);

	AUTO_BUF struct buf dsdt = disassemble("DSDT");

	assert_count(&dsdt, 1, "Name(_S5,Package(0x02){0x05,Zero})");
	assert_count(&dsdt, 1, "EisaId(\"PNP0501\")");
	assert_count(&dsdt, 1, "IO(Decode16,0x03F8,0x03F8,0x01,0x08,)%s{0x00000004,}", irq);
	assert_count(&dsdt, 1, "EisaId(\"PNP0303\")");
	assert_count(&dsdt, platforms[_i].virtio_count, "Name(_HID,\"LNRO0005\")");
	for (unsigned int i = 0; i < platforms[_i].virtio_count; i++)
		assert_count(&dsdt, 1, "Memory32Fixed(ReadWrite,0x%X,0x00001000,)%s{0x%08X,}",
			     0xc0001000 + i * 0x1000, irq, 5 + i);
}

TEST_EACH(test_mp_table_lists_each_vcpu_and_wires_each_irq_to_its_pin, ARRAY_SIZE(platforms))
{
	unsigned int cpus = 0, pins = 0, entries = 0;

	rig.platform = platforms[_i];
	assert_ok(rig_load());
	assert_summed(639 * KIB, 16, "_MP_");

	uint64_t table = number_at(639 * KIB + 4, 4), end = table + number_at(table + 4, 2);
	uint64_t at = table + 44;

	assert_summed(table, end - table, "PCMP");
	ck_assert_uint_le(end, 640 * KIB);
	for (; at < end; entries++) {
		const uint8_t *entry = rig_at(at, 8);

		if (entry[0] == 0) {
			ck_assert_uint_eq(entry[3], cpus == 0 ? 3 : 1);
			ck_assert_uint_eq(entry[1], cpus++);
		} else if (entry[0] == 3) {
			ck_assert_uint_eq(entry[5], pins);
			ck_assert_uint_eq(entry[7], pins++);
		}
		at += entry[0] == 0 ? 20 : 8;
	}
	ck_assert(at == end && entries == number_at(table + 34, 2));
	ck_assert(cpus == platforms[_i].vcpu_count && pins == 24);
}

static const struct {
	size_t contents, size;
	uint8_t bytes[4];
} lengths[] = {
	{ 62, 1, { 0x3f } },
	{ 63, 2, { 0x41, 0x04 } },
	{ 4093, 2, { 0x4f, 0xff } },
	{ 4094, 3, { 0x81, 0x00, 0x01 } },
	{ MIB - 3, 4, { 0xc1, 0x00, 0x00, 0x01 } },
};

TEST_EACH(test_aml_length_takes_another_byte_just_when_it_must, ARRAY_SIZE(lengths))
{
	AUTO_BUF struct buf aml = { 0 };
	size_t package = aml_open_package(&aml, 0);

	while (aml.length - package < lengths[_i].contents)
		aml_integer(&aml, 1);
	aml_close(&aml, package);
	ck_assert_uint_eq(aml.length, 1 + lengths[_i].size + lengths[_i].contents);
	ck_assert_mem_eq(aml.data + 1, lengths[_i].bytes, lengths[_i].size);
}

TEST(test_aml_integer_takes_its_shortest_form)
{
	const uint64_t values[] = { 0, 1, 0xff, 0x100, 0x10000, BIT(32) };
	const char expected[] = "\0\1\x0a\xff\x0b\0\1\x0c\0\0\1\0\x0e\0\0\0\0\1\0\0\0";
	AUTO_BUF struct buf aml = { 0 };

	ARRAY_FOR_EACH(value, values)
		aml_integer(&aml, *value);
	ck_assert_uint_eq(aml.length, sizeof(expected) - 1);
	ck_assert_mem_eq(aml.data, expected, aml.length);
}
