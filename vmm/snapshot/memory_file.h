/*
 * Writes guest RAM to a file: its regions back to back, with no header. These allocate nothing and
 * take no lock, so that a forked writer may call them. They fail with errno.
 */
#pragma once

#include "vmm/ram.h"

/* The file has RAM's size and is all one hole. Pages of zeroes stay holes. */
MUST_CHECK int memory_file_write_full(int fd, const struct ram *ram);

/*
 * Writes the pages whose bit is set, or with no bitmap all that may ever have changed. Leaves
 * alone the page at `skipped_offset`, unless that is UINT64_MAX.
 */
MUST_CHECK int memory_file_write_diff(int fd, const struct ram *ram, const uint64_t *dirty,
				      uint64_t skipped_offset);

/* Copies the data of one file to the same offsets of another, which is all one hole. */
MUST_CHECK int memory_file_copy(int fd, int source_fd);
