/*
 * Loads for benchmarks, which use a device as Linux's driver would. Each command does a number of
 * operations and checks the data that comes in. It answers, in ticks, with how long they all took,
 * the 99th percentile of how long each took, and the time of its end. A further command goes on
 * where the last one stopped, and must differ from it only in its count.
 */
#pragma once

#include "tests/bare/load/data.h"
#include "tests/bare/load/ring.h"

/* Whole pages of the RAM that the guest otherwise leaves alone, for good. */
void *load_allocate(uint64_t size);

void load_begin(void);
/* Records an operation that has just ended, and returns the time. */
uint64_t load_record(uint64_t begun);
void load_report(void);
