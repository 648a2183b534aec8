#include "guest/system.h"

const uint64_t system_boot_timer_address = 0x40000000;
