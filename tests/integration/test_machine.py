"""The machine that the monitor builds: its CPUs, its clock and its threads."""

import hashlib
import itertools
import re
import resource
import subprocess
from pathlib import Path

import pytest

from harness.arch import ARCH
from harness.bare import SCRATCH, boot_source
from harness.linux import Guest
from harness.monitor import IN_LAB
from harness.proc import name_of, status_number, threads_of


def topology(guest, *names):
    """For each name, what each CPU has in that file of sysfs."""
    script = "; ".join(f"echo $(cat /sys/devices/system/cpu/cpu*/{name})" for name in names)
    return [line.split() for line in guest.check(script).splitlines()]


@pytest.fixture(scope="module")
def guest():
    with Guest(vcpus=6, machine={"smt": ARCH == "x86_64"}) as guest:
        yield guest


@pytest.mark.linux
@pytest.mark.x86_64
def test_smt_pairs_the_vcpus_of_one_package_into_cores(guest):
    threads, packages = topology(guest, "topology/thread_siblings_list",
                                 "topology/package_cpus_list")
    assert threads == ["0-1", "0-1", "2-3", "2-3", "4-5", "4-5"]
    assert packages == ["0-5"] * 6
    complaints = re.findall(".*(?:Firmware Bug|unchecked MSR|WARNING: CPU).*", guest.check("dmesg"))
    # QEMU 7.2 lets XSETBV through unseen, so the lab's KVM reports a stale size for XSAVE's area.
    assert [line for line in complaints if not (IN_LAB and "fpu__init_system_xstate" in line)] == []


@pytest.mark.linux
@pytest.mark.x86_64
def test_guest_has_kvmclock_and_no_nested_virtualisation(guest):
    clocks = guest.check("cat /sys/devices/system/clocksource/*/available_clocksource")
    assert "kvm-clock" in clocks.split()
    flags = set(guest.check("grep -m 1 ^flags /proc/cpuinfo").split())
    assert "tsc_deadline_timer" in flags and not flags & {"vmx", "svm"}


@pytest.mark.linux
def test_busy_guest_survives_being_paused_again_and_again(guest):
    with guest.spawn("for i in 1 2 3; do yes | head -c 3000000 | md5sum & done; wait") as busy:
        for _ in range(20):
            for state in ("Paused", "Paused", "Resumed", "Resumed"):
                guest.monitor.patch("/vm", {"state": state})
        sums = busy.communicate().text.splitlines()
    assert sums == [hashlib.md5(b"y\n" * 1500000).hexdigest() + "  -"] * 3


@pytest.mark.linux
def test_each_of_32_vcpus_is_a_core_that_runs(boot_linux):
    """A booting vCPU takes every tick, and 32 vCPUs' ticks can be too much for the lab's CPU."""
    one_by_one = IN_LAB and ARCH == "x86_64"
    guest = boot_linux(vcpus=32, boot_args="maxcpus=1" if one_by_one else "")
    for number in range(1, 32) if one_by_one else ():
        guest.check(f"echo 1 >/sys/devices/system/cpu/cpu{number}/online")
    assert sorted(map(int, topology(guest, "topology/thread_siblings_list")[0])) == [*range(32)]
    assert guest.check("taskset -c 31 cut -d ' ' -f 39 /proc/self/stat") == "31"


ALWAYS = ["fc_api", "hutch-vmm"]


def threads(monitor):
    """The name of each thread, and how many filters it has."""
    return sorted((name, status_number(thread, "Seccomp_filters"))
                  for thread in threads_of(monitor.pid)
                  if not (name := name_of(thread)).startswith("kvm-"))


def add_devices(monitor):
    (monitor.directory / "disk").write_bytes(bytes(4096))
    for name in "ab":
        monitor.put(f"/drives/{name}",
                    dict(drive_id=name, path_on_host="disk", is_root_device=False))
    monitor.put("/vsock", {"guest_cid": 3, "uds_path": "vsock"})
    monitor.put("/entropy", {})


@pytest.mark.kvm
def test_threads_exist_by_role_and_each_adds_a_filter_of_its_own(spawn_bare):
    guest, empty = spawn_bare(), spawn_bare()
    guest.put("/machine-config", {"vcpu_count": 2, "mem_size_mib": 32})
    add_devices(guest)
    before = dict(threads(guest))["fc_api"]
    names = ["fc_vcpu 0", "fc_vcpu 1", "hutch_disk", "hutch_disk", "hutch_io", *ALWAYS]
    # The first thread has had its own from the start.
    assert threads(guest.boot()) == [(name, before + (name != "hutch-vmm"))
                                     for name in sorted(names)]
    assert [name for name, _ in threads(empty.boot())] == sorted(["fc_vcpu 0", *ALWAYS])


@pytest.mark.kvm
@pytest.mark.parametrize("has_devices", [False, True])
def test_guest_does_not_start_while_a_thread_is_refused_its_filter(bare, has_devices):
    if has_devices:
        add_devices(bare)
    bare.put("/boot-source", boot_source("shell"))
    with subprocess.Popen(["strace", "-f", "-o/dev/null", f"-p{bare.pid}",
                           "-einject=seccomp:error=ENOMEM:syscall=getpid"],
                          stderr=subprocess.PIPE) as strace:
        assert b"attached" in strace.stderr.readline()
        reply = bare.request("PUT", "/actions", {"action_type": "InstanceStart"})
        strace.terminate()
    thread = "hutch_io" if has_devices else "fc_vcpu 0"
    assert f'filter of thread "{thread}": Cannot allocate memory' in reply.fault
    assert not bare.console_bytes
    bare.start()
    bare.wait_for_console("shell:\n")


@pytest.mark.kvm
def test_start_that_fails_at_any_step_leaves_nothing_behind_and_can_be_repeated(bare):
    def descriptors():
        return {int(path.name) for path in Path(f"/proc/{bare.pid}/fd").iterdir()}

    add_devices(bare)
    bare.put("/boot-source", boot_source("shell"))
    hard_limit = resource.prlimit(bare.pid, resource.RLIMIT_NOFILE)[1]
    with bare.connect() as connection:
        connection.request("GET", "/")
        held = descriptors()
        for limit in itertools.count(max(held)):
            resource.prlimit(bare.pid, resource.RLIMIT_NOFILE, (limit, hard_limit))
            reply = connection.request("PUT", "/actions", {"action_type": "InstanceStart"})
            if reply.status == 204:
                break
            assert "Too many open files" in reply.fault
            assert descriptors() == held and [name for name, _ in threads(bare)] == ALWAYS
    assert limit > max(held) + 10
    bare.wait_for_console("shell:\n")
    assert bare.run("blk-read", 1, 0, SCRATCH, 512) == [0]
