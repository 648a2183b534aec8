#include "boot/x86_64/aml.h"

#include <string.h>

#define NAME_SIZE 4

enum opcode {
	OP_ZERO = 0x00,
	OP_ONE = 0x01,
	OP_NAME = 0x08,
	OP_BYTE = 0x0a,
	OP_WORD = 0x0b,
	OP_DWORD = 0x0c,
	OP_STRING = 0x0d,
	OP_QWORD = 0x0e,
	OP_SCOPE = 0x10,
	OP_BUFFER = 0x11,
	OP_PACKAGE = 0x12,
	OP_METHOD = 0x14,
	OP_EXTENDED = 0x5b,
	OP_EXTENDED_DEVICE = 0x82,
	OP_NOTIFY = 0x86,
};

/* The first byte of a resource. The small ones hold their length in it. */
enum resource {
	RESOURCE_PORTS = 0x47,
	RESOURCE_END = 0x79,
	RESOURCE_FIXED_MEMORY = 0x86,
	RESOURCE_INTERRUPT = 0x89,
};

#define PORTS_DECODE_16 BIT(0)
#define MEMORY_WRITABLE BIT(0)
#define INTERRUPT_CONSUMER BIT(0)
#define INTERRUPT_EDGE BIT(1)

static void put_byte(struct buf *aml, uint8_t byte)
{
	buf_append(aml, &byte, 1);
}

static void insert(struct buf *aml, size_t at, const void *data, size_t length)
{
	if (!buf_reserve(aml, length))
		return;
	memmove(aml->data + at + length, aml->data + at, aml->length - at);
	memcpy(aml->data + at, data, length);
	aml->length += length;
}

static size_t open_term(struct buf *aml, enum opcode opcode)
{
	put_byte(aml, opcode);
	return aml->length;
}

size_t aml_open_scope(struct buf *aml, const char *name)
{
	size_t opened = open_term(aml, OP_SCOPE);

	buf_append(aml, name, NAME_SIZE);
	return opened;
}

size_t aml_open_device(struct buf *aml, const char *name)
{
	put_byte(aml, OP_EXTENDED);

	size_t opened = open_term(aml, OP_EXTENDED_DEVICE);

	buf_append(aml, name, NAME_SIZE);
	return opened;
}

size_t aml_open_package(struct buf *aml, uint8_t count)
{
	size_t opened = open_term(aml, OP_PACKAGE);

	put_byte(aml, count);
	return opened;
}

size_t aml_open_method(struct buf *aml, const char *name, uint8_t argument_count)
{
	size_t opened = open_term(aml, OP_METHOD);

	buf_append(aml, name, NAME_SIZE);
	put_byte(aml, argument_count);
	return opened;
}

/*
 * The length counts its own bytes. Alone, the first holds 6 bits of it; otherwise it holds 4 bits
 * and the number of bytes that follow with the rest.
 */
void aml_close(struct buf *aml, size_t opened)
{
	size_t length = aml->length - opened + 1;
	uint8_t bytes[4] = { (uint8_t)length };
	size_t extra = 0;

	while (length + extra >= (extra ? BIT(4 + 8 * extra) : BIT(6)))
		extra++;
	length += extra;
	if (extra)
		bytes[0] = (uint8_t)(extra << 6 | (length & 0xf));
	for (size_t i = 1; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)(length >> (8 * i - 4));
	insert(aml, opened, bytes, 1 + extra);
}

void aml_name(struct buf *aml, const char *name)
{
	put_byte(aml, OP_NAME);
	buf_append(aml, name, NAME_SIZE);
}

static void put_prefixed(struct buf *aml, enum opcode prefix, uint64_t value, size_t size)
{
	put_byte(aml, prefix);
	buf_append_le(aml, value, size);
}

void aml_integer(struct buf *aml, uint64_t value)
{
	if (value <= 1)
		put_byte(aml, value ? OP_ONE : OP_ZERO);
	else if (value <= UINT8_MAX)
		put_prefixed(aml, OP_BYTE, value, 1);
	else if (value <= UINT16_MAX)
		put_prefixed(aml, OP_WORD, value, 2);
	else if (value <= UINT32_MAX)
		put_prefixed(aml, OP_DWORD, value, 4);
	else
		put_prefixed(aml, OP_QWORD, value, 8);
}

void aml_string(struct buf *aml, const char *text)
{
	put_byte(aml, OP_STRING);
	buf_append(aml, text, strlen(text) + 1);
}

void aml_eisa_id(struct buf *aml, const char *id)
{
	uint32_t packed = 0;

	for (int i = 0; i < 3; i++)
		packed = packed << 5 | (uint32_t)(id[i] - 'A' + 1);
	packed = packed << 16 | (uint32_t)strtoul(id + 3, NULL, 16);
	put_prefixed(aml, OP_DWORD, __builtin_bswap32(packed), 4);
}

void aml_notify(struct buf *aml, const char *device, uint8_t value)
{
	put_byte(aml, OP_NOTIFY);
	buf_append(aml, device, NAME_SIZE);
	aml_integer(aml, value);
}

size_t aml_open_resources(struct buf *aml)
{
	return open_term(aml, OP_BUFFER);
}

void aml_ports(struct buf *aml, uint16_t first, uint8_t count)
{
	put_byte(aml, RESOURCE_PORTS);
	put_byte(aml, PORTS_DECODE_16);
	buf_append_le(aml, first, 2); /* the lowest and highest place for the range */
	buf_append_le(aml, first, 2);
	put_byte(aml, 1); /* its alignment */
	put_byte(aml, count);
}

static void put_large_resource(struct buf *aml, enum resource type, uint16_t length, uint8_t flags)
{
	put_byte(aml, type);
	buf_append_le(aml, length, 2);
	put_byte(aml, flags);
}

void aml_memory(struct buf *aml, uint32_t address, uint32_t size)
{
	put_large_resource(aml, RESOURCE_FIXED_MEMORY, 9, MEMORY_WRITABLE);
	buf_append_le(aml, address, 4);
	buf_append_le(aml, size, 4);
}

void aml_interrupt(struct buf *aml, uint32_t irq)
{
	put_large_resource(aml, RESOURCE_INTERRUPT, 6, INTERRUPT_CONSUMER | INTERRUPT_EDGE);
	put_byte(aml, 1); /* how many follow */
	buf_append_le(aml, irq, 4);
}

void aml_close_resources(struct buf *aml, size_t opened)
{
	put_byte(aml, RESOURCE_END);
	put_byte(aml, 0); /* no checksum */

	size_t size = aml->length - opened;
	const uint8_t buffer_size[] = { OP_WORD, (uint8_t)size, (uint8_t)(size >> 8) };

	insert(aml, opened, buffer_size, sizeof(buffer_size));
	aml_close(aml, opened);
}
