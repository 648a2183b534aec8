#include <cap-ng.h>
#include <errno.h>
#include <grp.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/text.h"
#include "jailer/confine.h"

/* capng_change_id() would do this, but it needs NSS, which a static program cannot load. */
int confine_user(uid_t uid, gid_t gid, struct error *err)
{
	/* Emptying the bounding set, which comes next, takes a capability. */
	if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0)
		return error_errno(err, "cannot keep capabilities while changing user");
	if (setgroups(0, NULL) < 0)
		return error_errno(err, "cannot leave the supplementary groups");
	if (setresgid(gid, gid, gid) < 0)
		return error_errno(err, "cannot change to gid %u", gid);
	if (setresuid(uid, uid, uid) < 0)
		return error_errno(err, "cannot change to uid %u", uid);
	return 0;
}

/* capng_apply() would do this too, with four times the system calls. */
static int empty_bounding_set(void)
{
	unsigned long capability = 0;

	while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
		capability++;
	return errno == EINVAL && capability > CAP_AUDIT_READ ? 0 : -1;
}

static int keep_capabilities(uint64_t kept, struct error *err)
{
	if (prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED, 0, 0, 0) < 0)
		return error_errno(err, "cannot give up the privileges of uid 0");
	/* The kernel empties the ambient set along with the permitted one. */
	capng_clear(CAPNG_SELECT_CAPS);
	for (unsigned int capability = 0; kept >> capability; capability++)
		if (kept & BIT(capability))
			capng_update(CAPNG_ADD, CAPNG_EFFECTIVE | CAPNG_PERMITTED, capability);
	if (empty_bounding_set() < 0 || capng_apply(CAPNG_SELECT_CAPS) < 0)
		return error_errno(err, "cannot drop capabilities");
	return 0;
}

int confine_capabilities(struct error *err)
{
	return keep_capabilities(0, err);
}

int confine_capabilities_of_parent(bool over_files, struct error *err)
{
	uint64_t kept = over_files ? BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) : 0;

	if (capng_get_caps_process() == 0 && capng_have_capability(CAPNG_EFFECTIVE, CAP_KILL))
		kept |= BIT(CAP_KILL);
	return keep_capabilities(kept, err);
}

void confine_environment(const char *kept)
{
	for (char **variable = environ; *variable; variable++)
		if (!kept || !text_after(*variable, kept))
			explicit_bzero(*variable, strlen(*variable));
}
