/*
 * What a fuzz target is written against. A target defines fuzz_one(), and states what must hold
 * with Check's assertions, so that it can use the unit tests' rigs.
 *
 * It runs with no network and a read-only root, in an empty folder that is in memory. Time and
 * randomness are made up, and start again with each input. It must free and close all that it made.
 */
#pragma once

#include "base/buf.h"
#include "base/loop.h"
#include "tests/unit/unit.h"

/* Bytes that have yet to be used. Taking more than is left gives zeroes. */
struct input {
	const uint8_t *data;
	size_t left;
};

void fuzz_one(struct input in);

/*
 * Most inputs are a list of steps, with a separator between them and not a length before each:
 * a mutation that resizes one step then leaves the others whole. False after the last.
 */
#define STEP_SEPARATOR "\n~~\n"
bool take_step(struct input *in, struct input *step);
/* The same, with an empty step after the last. */
struct input next_step(struct input *in);

/* Little-endian. */
uint64_t take_uint(struct input *in, size_t size);
#define take_u8(in) ((uint8_t)take_uint(in, 1))
#define take_u16(in) ((uint16_t)take_uint(in, 2))
#define take_u32(in) ((uint32_t)take_uint(in, 4))
#define take_u64(in) take_uint(in, 8)
struct input take_bytes(struct input *in, size_t length);
/* A pointer to one of an array's elements. */
#define take_choice(in, array) (&(array)[take_u8(in) % ARRAY_SIZE(array)])

/* Copies on the heap, where ASan sees the first byte beyond them. The second adds a NUL. */
void *input_copy(struct input in);
char *input_text(struct input in);
/* Takes pairs of a 16-bit offset and a byte, and writes them over the data. */
void input_damage(struct input in, void *data, size_t length);
/* Replaces the file of that name. */
void input_to_file(struct input in, const char *path);

/* The first byte is a type, and the rest is its payload. After type 0, the rest goes as it is. */
void input_send_frame(struct input in, int fd);

void fuzz_pass_time(uint64_t ms);
/* Runs the loop until it has nothing to do, which must happen. */
void fuzz_settle(struct loop *loop);
/* For text that reaches a user's terminal. */
void assert_printable(const char *text);
/* For what may be refused, and must then say why. True if it was not. */
bool succeeds(int result);

/* Takes the calls of a function that meson.build lists for the target. */
#define STAND_IN(type, name, ...)        \
	type __wrap_##name(__VA_ARGS__); \
	type __wrap_##name(__VA_ARGS__)

/* libFuzzer's interface, which replay.c drives too. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
