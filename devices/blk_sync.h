/* The Sync engine: plain system calls, on the caller's thread. */
#pragma once

#include "devices/blk_disk.h"

/* Returns when the job is over. */
void blk_sync_run(struct blk_disk *disk, struct blk_job *job);
