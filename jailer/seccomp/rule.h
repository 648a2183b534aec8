/*
 * The form of the seccomp tables. A rule names a call and the policies that make it themselves;
 * generate.c adds it to every policy that those run under.
 *
 * Flags and ioctl numbers differ between architectures, and the generator runs on the machine that
 * builds. So the tables are compiled for the target, and the generator reads their section as a
 * file. That is why a rule holds no pointer.
 */
#pragma once

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "jailer/confine.h"

#define JAIL BIT(CONFINE_JAIL)
#define SETUP BIT(CONFINE_CONTROL_SETUP)
#define CONTROL BIT(CONFINE_CONTROL_RUNNING)
#define IO BIT(CONFINE_IO)
#define DISK BIT(CONFINE_DISK)
#define VCPU BIT(CONFINE_VCPU)
#define SIGNALS BIT(CONFINE_SIGNALS)
#define FILES BIT(CONFINE_FILES)
#define GATEWAY BIT(CONFINE_GATEWAY)
#define KEEPER BIT(CONFINE_KEEPER)
#define LAYOUT BIT(CONFINE_IMPORTER_LAYOUT)
#define IMPORTER BIT(CONFINE_IMPORTER)
#define LOOPS (CONTROL | IO | DISK)
#define MONITOR (LOOPS | VCPU | SIGNALS)

#ifndef MAP_DROPPABLE
#define MAP_DROPPABLE 0x08
#endif

/* What a jailed program makes, the host can execute. */
#define SET_ID_MODES (S_ISUID | S_ISGID)

/* Holds if (argument & mask) == value. With no mask, there is no condition. */
struct rule_condition {
	uint64_t argument;
	uint64_t mask;
	uint64_t value;
};

/* It matches when all its conditions hold. A call may have several rules. */
struct rule {
	char call[32];
	uint32_t policies;
	uint32_t error; /* if not 0, the call is not made and fails with this */
	struct rule_condition conditions[3];
};

#define RULES(name) \
	static const struct rule name[] __attribute__((used, section("rules"), aligned(8)))

/* clang-format off */
#define ALLOW(call, policies, ...) { #call, policies, 0, { __VA_ARGS__ } }
#define FAIL(call, policies, error) { #call, policies, error }
#define IOCTL(request, policies) ALLOW(ioctl, policies, ARG_IS(1, request))
#define FCNTL(command, policies, ...) ALLOW(fcntl, policies, ARG_IS(1, command), __VA_ARGS__)
#define MMAP(flags, policies) \
	ALLOW(mmap, policies, ARG_LACKS(2, PROT_EXEC), ARG_IS(3, (flags) | MAP_ANONYMOUS))
#define SOCKET(family, type, protocol, policies) \
	ALLOW(socket, policies, ARG_IS(0, family), \
	      ARG_MASKED(1, ~(SOCK_CLOEXEC | SOCK_NONBLOCK), type), ARG_IS(2, protocol))
#define SETSOCKOPT(level, name, policies) \
	ALLOW(setsockopt, policies, ARG_IS(1, level), ARG_IS(2, name))

#define ARG_IS(argument, value) { argument, UINT64_MAX, value }
#define ARG_MASKED(argument, mask, value) { argument, (uint32_t)(mask), value }
#define ARG_LACKS(argument, flags) ARG_MASKED(argument, flags, 0)
/* clang-format on */
