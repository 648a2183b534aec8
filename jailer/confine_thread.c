#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jailer/confine.h"

/* Written by seccomp/generate.c: a struct sock_fprog for each policy. */
#include "seccomp_filters.h"

int confine_thread(enum confine_policy policy, struct error *err)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return error_errno(err, "cannot set no_new_privs");
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &seccomp_filters[policy]) < 0)
		return error_errno(err, "cannot install the seccomp filter");
	return 0;
}
