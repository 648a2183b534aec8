/* Attributes and the small macros that every file uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PACKED __attribute__((packed))
#define PRINTF(format_arg, first_arg) \
	__attribute__((format(printf, format_arg, first_arg), nonnull(format_arg)))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define ARRAY_FOR_EACH(item, array) \
	for (__typeof__(&(array)[0]) item = (array); item < (array) + ARRAY_SIZE(array); item++)

#define MEMBER_SIZE(type, member) sizeof(((type *)0)->member)
#define container_of(pointer, type, member) \
	((type *)((char *)(1 ? (pointer) : &((type *)0)->member) - offsetof(type, member)))

#define BIT(n) (UINT64_C(1) << (n))
#define KIB BIT(10)
#define MIB BIT(20)
#define GIB BIT(30)

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
