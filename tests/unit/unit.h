/* A unit test's file defines its tests with TEST(); unit.c runs each in a process of its own. */
#pragma once

#include <check.h>
#include <string.h>

#include "base/error.h"

/* Runs the body for each _i from 0 to count - 1, as for the rows of a table. */
#define TEST_EACH(name, count)                                         \
	static const TTest *name;                                      \
	__attribute__((constructor)) static void name##_register(void) \
	{                                                              \
		unit_register(name, count);                            \
	}                                                              \
	START_TEST(name)
#define TEST(name) TEST_EACH(name, 1)

/* For calls that take `&err`, which is this one. */
extern struct error err;

#define assert_ok(call) ck_assert_msg((call) >= 0, "%s: %s", #call, err.message)
#define assert_refused(call, cause)                                                           \
	do {                                                                                  \
		ck_assert_msg((call) < 0, "%s succeeded", #call);                             \
		ck_assert_msg(strstr(err.message, cause), "\"%s\" lacks \"%s\"", err.message, \
			      cause);                                                         \
	} while (0)

void unit_register(const TTest *test, int count);

/* Fills a buffer with bytes that depend on the seed alone. */
void unit_fill(void *data, size_t length, uint64_t seed);
/* The next number of a sequence that depends on the first value of *state alone. */
uint64_t unit_random(uint64_t *state);
