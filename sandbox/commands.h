/* hutch's commands. main.c lists them. */
#pragma once

#include "base/error.h"

#define EXIT_TIMED_OUT 124
#define EXIT_HUTCH_FAILED 125

/*
 * argv[0] is the command's name. Returns hutch's exit code, or -1 for EXIT_HUTCH_FAILED. A message
 * left in the error is printed last, whatever the code.
 */
typedef int command_main(int argc, char **argv, struct error *err);

command_main command_disk;
command_main command_doctor;
command_main command_run;
