/* Every command, by the file that defines it. */
#pragma once

#include "sandbox/command.h"

extern const struct command command_disk_describe, command_disk_flatten, command_disk_merge;
extern const struct command command_doctor;
extern const struct command command_run;
