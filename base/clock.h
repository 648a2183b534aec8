#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

uint64_t clock_ns(clockid_t clock);
/* Of CLOCK_MONOTONIC. */
uint64_t clock_now_ms(void);
