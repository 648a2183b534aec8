/*
 * Linked into the programs that ./dev coverage measures, in place of LLVM's own start-up. The
 * counters are a shared mapping of a file, so a seccomp filter or a kill loses none. Where that
 * file is out of reach, as in a jail, LLVM would complain on standard error; this keeps quiet.
 */
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
int __llvm_profile_runtime;
extern const char __llvm_profile_filename[];
void __llvm_profile_initialize_file(void);
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

__attribute__((constructor)) static void start_counting(void)
{
	/* The tests run these programs as several users, who all count in one file. */
	mode_t mask = umask(0);

	if (access(dirname(strdupa(__llvm_profile_filename)), W_OK) == 0)
		__llvm_profile_initialize_file();
	umask(mask);
}
