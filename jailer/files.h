/* The files that the jailer puts in a jail. Whatever is there already is not trusted. */
#pragma once

#include "jailer/config.h"

/* Makes the jail's root with the program in it, and returns a descriptor of it. */
MUST_CHECK int files_make_root(const struct config *config, struct error *err);

/*
 * Makes the directories and the device nodes. What has to be a bind instead goes at the front of
 * the config's binds, so that the user's own can cover it.
 */
MUST_CHECK int files_furnish(int root_fd, struct config *config, struct error *err);

/* For a process whose root is the jail. */
MUST_CHECK int files_write_pid(const struct config *config, pid_t pid, struct error *err);

/* From inside the jail: lets its device nodes open even if the host's mount is nodev. */
void files_allow_devices(void);
