/* Firecracker's exit codes, beyond EXIT_SUCCESS and EXIT_FAILURE. Orchestrators act on them. */
#pragma once

enum exit_code {
	EXIT_SIGSYS = 148,
	EXIT_SIGBUS = 149,
	EXIT_SIGSEGV = 150,
	EXIT_SIGXFSZ = 151,
	EXIT_BAD_LOG_LEVEL = 152,
	EXIT_BAD_ARGUMENTS = 153,
	EXIT_SIGXCPU = 154,
	EXIT_SIGHUP = 156,
	EXIT_SIGILL = 157,
};
