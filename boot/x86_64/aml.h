/*
 * Writes AML, the byte code of ACPI's DSDT (ACPI 6.5, chapter 20). A term that holds others starts
 * with its length: open it, write what it holds, then hand what opening returned to aml_close().
 */
#pragma once

#include "base/buf.h"

/* Every name is four characters, padded with '_'. */
size_t aml_open_scope(struct buf *aml, const char *name);
size_t aml_open_device(struct buf *aml, const char *name);
size_t aml_open_package(struct buf *aml, uint8_t count);
size_t aml_open_method(struct buf *aml, const char *name, uint8_t argument_count);
void aml_close(struct buf *aml, size_t opened);

/* Names the value that is written next. */
void aml_name(struct buf *aml, const char *name);
void aml_integer(struct buf *aml, uint64_t value);
void aml_string(struct buf *aml, const char *text);
/* An id of three letters and four hexadecimal digits, such as "PNP0501", in its compact form. */
void aml_eisa_id(struct buf *aml, const char *id);

/* A statement that sends a value to the driver of a device in this scope or one around it. */
void aml_notify(struct buf *aml, const char *device, uint8_t value);

/* A value that lists a device's resources (section 6.4). */
size_t aml_open_resources(struct buf *aml);
void aml_ports(struct buf *aml, uint16_t first, uint8_t count);
void aml_memory(struct buf *aml, uint32_t address, uint32_t size);
/* Edge-triggered, active high and not shared. */
void aml_interrupt(struct buf *aml, uint32_t irq);
void aml_close_resources(struct buf *aml, size_t opened);
