#include "sandbox/host.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "sandbox/blank_disk.h"
#include "sandbox/keeper/jail.h"
#include "sandbox/paths.h"

/* The jailer's read-only binds need mount_setattr(). */
#define KERNEL_RELEASE_MIN "5.12"

static int check_kvm(struct host_lack *lack)
{
	AUTO_CLOSE int fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);

	if (fd < 0 && (errno == EACCES || errno == EPERM))
		lack->remedy =
			"Join the group that owns it (sudo usermod -aG kvm $USER) and log in "
			"again. Or " HOST_USE_THE_LAB;
	else
		lack->remedy = "Load KVM's module for this processor (sudo modprobe kvm_intel, or "
			       "kvm_amd); give a container --device /dev/kvm. Or " HOST_USE_THE_LAB;
	if (fd < 0)
		return error_errno(&lack->cause, "cannot open /dev/kvm");
	if (ioctl(fd, KVM_GET_API_VERSION, 0) != KVM_API_VERSION)
		return error_set(&lack->cause, "/dev/kvm does not answer as KVM does");
	return 0;
}

static int check_interrupt_controller(struct host_lack *lack)
{
	AUTO_CLOSE int fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
	AUTO_CLOSE int vm_fd = fd < 0 ? -1 : ioctl(fd, KVM_CREATE_VM, 0);

	lack->remedy = "Use another host. Or " HOST_USE_THE_LAB;
	/* A KVM that makes no machine is for the other checks, or the monitor, to explain. */
	return vm_fd < 0 ? 0 : host_check_interrupts(vm_fd, &lack->cause);
}

static int check_kernel(struct host_lack *lack)
{
	struct utsname names;

	lack->remedy = "Upgrade to Linux " KERNEL_RELEASE_MIN " or later. Or " HOST_USE_THE_LAB;
	if (uname(&names) == 0 && strverscmp(names.release, KERNEL_RELEASE_MIN) < 0)
		return error_set(&lack->cause, "Linux %s is too old for the jailer", names.release);
	return 0;
}

/* The main() of a child, as these steps cannot be undone. */
static _Noreturn void try_namespaces(int report_fd)
{
	struct error err;

	if (confine_user_namespace(geteuid(), getegid(), &err) == 0 &&
	    confine_namespaces("hutch", true, &err) == 0)
		_exit(EXIT_SUCCESS);
	(void)!fd_write_all(report_fd, &err, sizeof(err));
	_exit(EXIT_FAILURE);
}

static int check_namespaces(struct host_lack *lack)
{
	int ends[2], status;

	lack->remedy = "Allow user namespaces with sysctl: user.max_user_namespaces above 0 and, "
		       "where they exist, kernel.unprivileged_userns_clone=1 and "
		       "kernel.apparmor_restrict_unprivileged_userns=0. Or " HOST_USE_THE_LAB;
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_errno(&lack->cause, "cannot create a pipe");

	AUTO_CLOSE int reader = ends[0];
	AUTO_CLOSE int writer = ends[1];
	pid_t child = fork();

	if (child == 0)
		try_namespaces(writer);
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return error_errno(&lack->cause, "cannot create a process");
	if (status && read(reader, &lack->cause, sizeof(lack->cause)) != sizeof(lack->cause))
		return error_set(&lack->cause, "a process that makes namespaces is killed");
	return status ? -1 : 0;
}

static int check_open_to_monitors(const char *path, mode_t mode, struct host_lack *lack)
{
	struct stat status;

	if (stat(path, &status) < 0 || (status.st_mode & mode) || !jail_can_have_own_uid())
		return 0;
	lack->remedy = "Open it to others, with chmod o+rX";
	return error_set(&lack->cause,
			 "root's monitors have uids of their own, which cannot use %s", path);
}

static int check_installation(struct host_lack *lack)
{
	struct installation installation;

	lack->remedy = "Install hutch again, or run ./dev build in its checkout";
	if (paths_find_installation(&installation, &lack->cause) < 0 ||
	    check_open_to_monitors(installation.vmm, S_IXOTH, lack) < 0 ||
	    check_open_to_monitors(installation.kernel, S_IROTH, lack) < 0)
		return -1;
	return check_open_to_monitors(installation.initrd, S_IROTH, lack);
}

static int check_disk_maker(struct host_lack *lack)
{
	lack->remedy = "Install e2fsprogs";
	return blank_disk_maker(&lack->cause) ? 0 : -1;
}

static int check_directory(struct host_lack *lack)
{
	char path[PATH_MAX];

	lack->remedy = "Set HUTCH_HOME to a directory that you can write to";
	return paths_make_home(path, &lack->cause);
}

const struct host_need host_needs[] = {
	{ "hardware virtualization", host_check_virtualization },
	{ "access to KVM", check_kvm },
	{ "an interrupt controller", check_interrupt_controller, .slow_to_check = true },
	{ "a recent kernel", check_kernel },
	{ "user namespaces", check_namespaces, .slow_to_check = true },
	{ "hutch's programs and guest files", check_installation },
	{ "mke2fs", check_disk_maker },
	{ "a directory for state", check_directory },
	{ 0 },
};

int host_require_needs(struct error *err)
{
	struct host_lack lack;

	for (const struct host_need *need = host_needs; need->name; need++)
		if (!need->slow_to_check && need->check(&lack) < 0)
			return error_set(err, "%s. %s", lack.cause.message, lack.remedy);
	return 0;
}
