/* Breakpoints in the processor's debug registers, which change no byte of the program. */
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

#include "base/cleanup.h"
#include "base/fd.h"
#include "base/text.h"
#include "tests/faults/x86_64/inject.h"

#define DEBUG_REGISTER(number) (offsetof(struct user, u_debugreg) + (number) * sizeof(long))
#define STATUS 6
#define CONTROL 7
#define REALLOC 2
#define MAIN 3

static const char *const names[] = { "malloc", "calloc", [REALLOC] = "realloc", [MAIN] = "main" };

/* Where the C library is loaded, and its file. That is the program itself if it is static. */
static uint64_t find_library(pid_t tid, char path[PATH_MAX])
{
	AUTO_BUF struct buf maps = { 0 };

	text_format(path, PATH_MAX, "/proc/%d/maps", tid);
	if (file_read(AT_FDCWD, path, MIB, &maps) < 0)
		return 0;

	char *start = (char *)maps.data, *line = strstr(start, "/libc.so.");
	bool is_static = !line;

	line = line ?: strchrnul(start, '/');
	while (line > start && line[-1] != '\n')
		line--;
	*strchrnul(line, '\n') = '\0';
	if (is_static)
		text_format(path, PATH_MAX, "/proc/%d/exe", tid);
	else
		text_copy(path, PATH_MAX, strchr(line, '/'));
	return strtoull(line, NULL, 16);
}

static uint64_t find_symbol(const char *file, const char *name)
{
	const Elf64_Ehdr *header = (const void *)file;
	const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);

	for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
		const Elf64_Sym *symbols = (const void *)(file + table->sh_offset);

		if (table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM)
			continue;
		for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++)
			if (text_equal(file + sections[table->sh_link].sh_offset +
					       symbols[i].st_name,
				       name))
				return symbols[i].st_value;
	}
	return 0;
}

void allocators_watch(pid_t tid, bool is_before_main)
{
	char path[PATH_MAX];
	uint64_t base = find_library(tid, path), enabled = 0;
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	char *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (!base || file == MAP_FAILED)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		uint64_t offset = find_symbol(file, names[i]);

		if (offset && ptrace(PTRACE_POKEUSER, tid, DEBUG_REGISTER(i), base + offset) == 0)
			enabled |= BIT(2 * i);
	}
	if (is_before_main && enabled & BIT(2 * MAIN))
		enabled = BIT(2 * MAIN);
	ptrace(PTRACE_POKEUSER, tid, DEBUG_REGISTER(CONTROL), enabled);
	munmap(file, size);
}

static unsigned int entered(pid_t tid)
{
	long status = ptrace(PTRACE_PEEKUSER, tid, DEBUG_REGISTER(STATUS), 0);

	return (unsigned int)__builtin_ctzl((unsigned long)status | BIT(MAIN));
}

struct moment allocators_describe(pid_t tid)
{
	unsigned int function = entered(tid);

	if (function == MAIN)
		allocators_watch(tid, false);
	return (struct moment){ names[function], function == MAIN ? 0 : NO_MEMORY };
}

void allocators_spoil(pid_t tid, struct user_regs_struct *registers)
{
	*(entered(tid) == REALLOC ? &registers->rsi : &registers->rdi) = SIZE_MAX;
}
