"""
The seccomp policies, stacked as they are in a jailed monitor and tried by the probe. The arguments
make every call fail or do no harm, in case a filter lets it through.
"""

import fcntl
import mmap
import signal
import socket
import termios

import pytest

from harness.arch import ARCH
from harness.jail import PROBE, Probe

JAIL, SETUP, RUNNING, IO, DISK, VCPU, SIGNALS = range(7)
STACKS = {"jail": [JAIL], "setup": [JAIL, SETUP], "running": [JAIL, SETUP, RUNNING],
          "io": [JAIL, SETUP, IO], "disk": [JAIL, SETUP, DISK], "vcpu": [JAIL, SETUP, VCPU],
          "signals": [JAIL, SIGNALS]}

CLONE_SIGHAND, CLONE_NEWUSER = 0x800, 0x10000000
KVM_CREATE_VM, KVM_RUN = 0xAE01, 0xAE80
TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
PR_SET_PDEATHSIG = 1
FUTEX_LOCK_PI = 6
ANONYMOUS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
X32_GETPID = 0x40000000 + 39

NEVER = [
    "add_key", "bpf -1", "capset", "chroot", "fchown -1", "finit_module -1",
    "mknodat -1", "mount", "mount_setattr -1", "open_by_handle_at -1",
    "perf_event_open", "pivot_root", "process_vm_readv", "ptrace -1", "setns -1", "setuid -1",
    "symlinkat", "umount2", "unshare",
    f"clone {CLONE_NEWUSER | CLONE_SIGHAND}",
    "fchmod -1 04755", "openat -1 0 0100 04755", "openat -1 0 0100 02755",
    f"ioctl -1 {termios.TIOCSTI}",
    f"prctl {PR_SET_PDEATHSIG} 0",
    f"socket {socket.AF_INET:d} {socket.SOCK_STREAM:d}",
    f"socket {socket.AF_NETLINK:d} {socket.SOCK_RAW:d}",
    f"socket {socket.AF_UNIX:d} {socket.SOCK_DGRAM:d}",
    *[str(X32_GETPID)] * (ARCH == "x86_64"),
]

# A command, and the only policies that allow it.
SOMETIMES = {
    "call execve": "jail",
    "call linkat -1": "jail",
    f"call kill {2**31 - 1} 0": "jail",
    f"call mmap 0 0 {mmap.PROT_EXEC} {ANONYMOUS}": "jail",
    f"call mprotect 0 0 {mmap.PROT_EXEC}": "jail",
    "thread": "jail setup",
    "call io_uring_setup": "jail setup",
    "call bind -1": "jail setup",
    f"call ioctl -1 {KVM_CREATE_VM}": "jail setup",
    f"call ioctl -1 {TUNSETIFF}": "jail setup",
    "call openat -1": "jail setup running",
    "call fchmod -1 0644": "jail setup running",
    f"call tgkill 0 0 {signal.SIGKILL:d}": "jail",
    f"call fcntl -1 {fcntl.F_SETOWN}": "jail",
    f"call futex 0 {FUTEX_LOCK_PI}": "jail",
    f"call tgkill 0 0 {signal.SIGUSR2:d}": "jail setup running",
    f"call tgkill 0 0 {signal.SIGTERM:d}": "jail setup running signals",
    "call fsync -1": "jail setup running disk",
    "call accept4 -1": "jail setup running io",
    "call connect -1": "jail setup io",
    "call io_uring_enter -1": "jail setup disk",
    f"call socket {socket.AF_UNIX:d} {socket.SOCK_STREAM:d}": "jail setup io",
    f"call ioctl -1 {TUNSETOFFLOAD}": "jail setup io",
    f"call ioctl -1 {KVM_RUN}": "jail setup vcpu",
    f"call mmap 0 0 {mmap.PROT_WRITE} {ANONYMOUS}": "jail setup running io disk vcpu signals",
}


def answer_under(policies, command):
    """The probe's answer, or None if SIGSYS ended it."""
    with Probe(["prlimit", "--core=0", PROBE]) as probe:
        # All in one piece, since not every policy would let it read again.
        probe.launched.stdin.write("".join(f"confine {policy}\n" for policy in policies))
        answers = [probe.ask(command), *(probe.answer() for _ in policies)]
        assert answers[:-1] == ["ok"] * len(policies)
        answer = answers[-1]
        assert answer is not None or probe.launched.wait() == -signal.SIGSYS
        return answer


@pytest.mark.parametrize("call", NEVER)
def test_jail_policy_forbids(call):
    assert answer_under([JAIL], f"call {call}") is None


@pytest.mark.parametrize("command, allowed", SOMETIMES.items())
def test_call_is_allowed_only_to_the_threads_that_need_it(command, allowed):
    survivors = [name for name, stack in STACKS.items() if answer_under(stack, command)]
    assert survivors == allowed.split()


def test_clone3_is_missing_so_that_the_flags_of_clone_can_be_checked():
    assert answer_under([], "call clone3") == "EINVAL"
    assert answer_under(STACKS["setup"], "call clone3") == "ENOSYS"
    assert answer_under(STACKS["setup"], "thread") == "ok"
