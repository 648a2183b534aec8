/* Every command, by the file that defines it. */
#pragma once

#include "sandbox/command.h"

extern const struct command command_audit, command_audits_ls, command_audits_prune;
extern const struct command command_cp;
extern const struct command command_diff;
extern const struct command command_disk_describe, command_disk_flatten, command_disk_merge;
extern const struct command command_doctor;
extern const struct command command_exec, command_shell;
extern const struct command command_pause, command_resume, command_stop, command_start, command_rm;
extern const struct command command_ls, command_inspect;
extern const struct command command_mcp;
extern const struct command command_policy;
extern const struct command command_run, command_create;
extern const struct command command_snapshot, command_fork;
extern const struct command command_snapshots_ls, command_snapshots_describe;
extern const struct command command_snapshots_merge, command_snapshots_rm;
extern const struct command command_image_import, command_image_ls, command_image_rm;
