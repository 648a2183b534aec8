/*
 * A guest with no operating system, for tests and benchmarks. It polls, and on x86_64 drops to
 * user mode at once, so it runs at full speed even where KVM has to emulate a guest's kernel mode.
 *
 * It prints one line, runs the commands in its argument bare="COMMAND; COMMAND...", and resets.
 * Under hutch, which picks the arguments, the name of the initrd's first file can stand for that
 * one. A command is a name and numbers. It answers with one line, which starts with "NAME:".
 */
#pragma once

#include "base/compiler.h"

#define ARGUMENTS_MAX 5

struct command {
	const char *name;
	unsigned int argument_count;
	void (*run)(const uint64_t *arguments); /* prints the rest of the line, without its end */
};

/* Each list ends with an empty row. */
extern const struct command memory_commands[], device_commands[], vsock_commands[], arch_commands[];
extern const struct command balloon_commands[], hostile_commands[], agent_commands[];
extern const struct command blk_loads[], net_loads[], vsock_loads[];

void run_script(const char *script);

/* What the loader handed over. */
struct boot_info {
	const char *protocol;
	const char *cmdline;
	uint64_t initrd_address;
	uint64_t initrd_size;
	unsigned int ram_count;
	struct {
		uint64_t address;
		uint64_t size;
	} ram[8];
};

extern struct boot_info boot_info;

/* The architecture calls this once `boot_info` is filled in. */
_Noreturn void bare_main(void);

/* What an architecture provides. The guest's own variables are at their physical addresses. */
void *arch_map(uint64_t address, uint64_t length);
/* The registers of the Nth virtio device, or NULL. */
volatile uint32_t *arch_virtio_window(unsigned int index);
/* A counter that rises at a steady rate. */
uint64_t arch_ticks(void);
void arch_put_char(char c);
char arch_get_char(void);
/* Leaves the host's processor to others for a moment, if it can. */
void arch_nap(void);
_Noreturn void arch_reset(void);

/* Knows %s, and %lu and %lx for uint64_t. */
PRINTF(1, 2) void print(const char *format, ...);
/* Where that goes: at first, to arch_put_char(). */
extern void (*print_char)(char c);
/* Prints "failed: WHY" on a line of its own, and resets. */
_Noreturn void fail(const char *why);

/* What follows the first occurrence of `word`, or NULL. */
const char *find_after(const char *text, const char *word);
/* Reads a decimal or 0x number and moves past it. False if there is none. */
bool take_number(const char **text, uint64_t *value);

/* The compiler may call these two by itself. */
void *memcpy(void *to, const void *from, size_t length);
void *memset(void *to, int byte, size_t length);
