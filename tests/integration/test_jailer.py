"""The jail, as a probe in the monitor's place finds it and as the host sees that probe."""

import os
import pty
import resource
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness.jail import GID, NEEDS_PRIVILEGE, UID, Jail, Probe
from harness.monitor import DEADLINE_S

pytestmark = NEEDS_PRIVILEGE

NAMESPACES = {"cgroup", "ipc", "mnt", "net", "pid", "user", "uts"}
ALWAYS_NEW = {"cgroup", "ipc", "mnt", "uts"}


def describe(path):
    status = path.lstat()
    return stat.filemode(status.st_mode), status.st_uid, status.st_gid


def new_namespaces(process):
    return {kind for kind in NAMESPACES
            if process.namespace(kind) != os.readlink(f"/proc/self/ns/{kind}")}


def limit(process, name):
    (line,) = [line for line in (process.proc / "limits").open() if line.startswith(name)]
    return line.removeprefix(name).split()[:2]


def test_layout_is_firecrackers(jail):
    jail.program.chmod(0o4751)
    probe = jail.start(popen=dict(umask=0o077))

    for directory in (".", "dev", "dev/net", "run"):
        assert describe(jail.root / directory) == ("drwx------", UID, GID)
    nodes = {"kvm": (10, 232), "net/tun": (10, 200), "urandom": (1, 9)}
    for minor, name in map(str.split, Path("/proc/misc").read_text().splitlines()):
        if name == "userfaultfd":
            nodes[name] = (10, int(minor))
    for name, number in nodes.items():
        assert describe(jail.root / "dev" / name) == ("crw-------", UID, GID)
        assert (jail.root / "dev" / name).stat().st_rdev == os.makedev(*number)
    assert describe(jail.root / "probe") == ("-rwxr-x--x", UID, GID)
    assert (jail.root / "probe").read_bytes() == jail.program.read_bytes()
    assert jail.pid_file.read_text() == str(probe.launched.pid)


def test_jail_is_named_after_the_program_that_a_link_leads_to(jail):
    (jail.directory / "alias").symlink_to("probe")
    jail.start(exec_file="alias", chroot_base_dir="jails", popen=dict(cwd=jail.directory))
    assert os.listdir(jail.base) == ["probe"]


def test_monitor_gets_the_id_the_times_and_its_own_arguments(any_jail):
    before_us = time.monotonic_ns() // 1000
    words = any_jail.start("--", "--api-sock", "x", "--help").ask("arguments").split()

    assert words[:3] == ["/probe", "--id", "vm"]
    assert words[3:9:2] == ["--start-time-us", "--start-time-cpu-us", "--parent-cpu-time-us"]
    assert before_us <= int(words[4]) <= time.monotonic_ns() // 1000
    assert words[6].isdigit() and words[8].isdigit()
    assert words[9:] == ["--api-sock", "x", "--help"]


def test_host_files_are_out_of_sight(any_jail):
    secret = any_jail.make_file(any_jail.directory / "secret", "secret")
    probe = any_jail.start()

    for root in ("/", ".", "/../../.."):
        assert sorted(probe.ask("list", root).split()) == ["dev", "probe", "probe.pid", "run"]
    assert probe.ask("read", secret) == "ENOENT"
    assert probe.ask("read", "../../../../secret") == "ENOENT"
    mounts = (any_jail.process().proc / "mounts").read_text().splitlines()
    assert [line.split()[1] for line in mounts if " /dev/" not in line] == ["/"]


def test_host_processes_are_out_of_sight_in_a_new_pid_namespace(any_jail):
    probe = any_jail.start("--new-pid-ns")
    assert (probe.ask("call getpid"), probe.ask("call getppid")) == ("1", "0")
    assert probe.ask("call kill", os.getpid(), 0) == "ESRCH"
    assert probe.ask("call kill", -1, 0) == "ESRCH"
    assert any_jail.process().status("NSpid")[-1] == "1"


@pytest.mark.parametrize("uid", [0, 7])
def test_no_capability_is_left_whatever_the_uid(any_jail, uid):
    inherited = ["setpriv", "--inh-caps=+net_admin", "--ambient-caps=+net_admin"]
    probe = any_jail.start(uid=uid, gid=8, prefix=[] if any_jail.rootless else inherited)
    process = any_jail.process()

    assert probe.ask("capabilities") == ""
    assert probe.ask("ids") == f"{uid} {uid} {uid} 8 8 8"
    for field in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(process.status(field)[0], 16) == 0
    assert (process.status("NoNewPrivs"), process.status("Seccomp")) == (["1"], ["2"])
    assert set(process.status("Uid")) == {str(UID if any_jail.rootless else uid)}


def test_forbidden_system_call_is_fatal(any_jail):
    probe = any_jail.start()
    assert probe.ask("call mount") is None
    assert probe.launched.wait() == -signal.SIGSYS


def test_probe_finds_capabilities_outside_a_jail(jail):
    with Probe([jail.program]) as probe:
        assert probe.ask("capabilities")


def test_supplementary_groups_are_left(jail):
    assert jail.start(popen=dict(extra_groups=[5, 6])).ask("groups") == "0"


def test_rootless_ids_default_to_the_callers():
    with Jail(rootless=True) as jail:
        assert jail.start().ask("ids") == f"{UID} {UID} {UID} {GID} {GID} {GID}"


def test_root_can_use_rootless_with_files_in_another_users_private_directory(jail):
    image = jail.make_file(jail.directory / "image", "found")
    os.chown(jail.directory, UID, GID)
    jail.directory.chmod(0o700)
    probe = jail.start("--rootless", "--share-exec-file", "--new-pid-ns", "--new-net-ns",
                       "--ro-bind", f"{image}:/image")

    assert (probe.ask("read /image"), probe.ask("capabilities")) == ("found", "")
    assert probe.ask("descriptors") == "0 1 2"
    assert new_namespaces(jail.process()) == NAMESPACES


def test_environment_and_descriptors_are_not_inherited(any_jail):
    with open(any_jail.program) as file:
        probe = any_jail.start(popen=dict(env={"SECRET": "1"}, pass_fds=[file.fileno()]))
    assert probe.ask("environment") == ""
    assert probe.ask("descriptors") == "0 1 2"


def test_closed_standard_stream_becomes_dev_null(jail):
    jail.start(prefix=["sh", "-c", 'exec "$@" 2>&-', "sh"])
    assert (jail.process().proc / "fd/2").stat().st_rdev == os.stat("/dev/null").st_rdev


@pytest.mark.parametrize("flag, added", [(None, None), ("--new-pid-ns", "pid"),
                                         ("--new-net-ns", "net")])
def test_pid_and_network_namespaces_change_only_when_asked(any_jail, flag, added):
    probe = any_jail.start(*filter(None, [flag]))
    asked = {added, "user" if any_jail.rootless else None} - {None}

    assert new_namespaces(any_jail.process()) == ALWAYS_NEW | asked
    assert probe.ask("hostname") == "vm"


def test_netns_is_joined(jail, stand_in_host):
    network = stand_in_host.proc / "ns/net"
    jail.start("--netns", network)
    assert jail.process().namespace("net") == os.readlink(network)


def test_default_descriptor_limit_is_2048(any_jail):
    any_jail.start()
    expected = min(2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    assert limit(any_jail.process(), "Max open files") == [str(expected)] * 2


def test_default_descriptor_limit_yields_to_a_lower_one_but_a_given_limit_does_not():
    lowered = ["prlimit", "--nofile=100:200"]
    with Jail(rootless=True) as jail:
        jail.start(prefix=lowered)
        assert limit(jail.process(), "Max open files") == ["200", "200"]
        assert "no-file to 300" in jail.refusal("--resource-limit=no-file=300", id="other",
                                                prefix=lowered)


def test_limits_bind_the_monitor_but_not_the_making_of_its_jail(any_jail):
    probe = any_jail.start("--resource-limit", "fsize=2", "--resource-limit", "no-file=4")
    process = any_jail.process()

    assert limit(process, "Max file size") == ["2", "2"]
    assert limit(process, "Max open files") == ["4", "4"]
    assert probe.ask("write /small ab") == "ok"
    assert probe.ask("write /large abc") is None
    assert probe.launched.wait() == -signal.SIGXFSZ


@pytest.mark.lab
def test_descriptor_limit_of_a_billion_costs_no_system_call(jail):
    def count_calls(descriptors):
        trace = jail.directory / "trace"
        prefix = ["strace", "-o", trace, "prlimit", f"--nofile={descriptors}"]
        assert jail.run(id=descriptors, prefix=prefix).returncode == 0
        return len(trace.read_text().splitlines())

    ceiling = Path("/proc/sys/fs/nr_open")
    jail.callback(ceiling.write_text, ceiling.read_text())
    ceiling.write_text(str(10**9))
    jail.make_directory(jail.base / "probe")
    assert count_calls(10**9) == count_calls(4096)


@pytest.mark.parametrize("flags", [[], ["--new-pid-ns"]], ids=str)
@pytest.mark.parametrize("leader", [dict(process_group=0), dict(start_new_session=True), {}],
                         ids=["group-leader", "session-leader", "member"])
def test_daemon_is_detached_and_its_pid_file_is_true(any_jail, flags, leader):
    result = any_jail.run("--daemonize", *flags, "--", "--stay", popen=leader)
    assert (result.returncode, result.stderr) == (0, "")
    process = any_jail.process()

    assert (process.proc / "exe").samefile(any_jail.root / "probe")
    assert os.getsid(process.pid) not in (os.getsid(0), process.pid)
    for fd in "012":
        assert (process.proc / "fd" / fd).stat().st_rdev == os.stat("/dev/null").st_rdev
    assert not process.has_ended(timeout=0)


@pytest.mark.parametrize("flags", [[], ["--daemonize"], ["--new-pid-ns"]], ids=str)
def test_program_that_cannot_start_is_reported_even_by_a_jailer_that_detaches(jail, flags):
    assert "not static" in jail.refusal(*flags, exec_file="/bin/true")


def test_new_pid_namespace_outlives_the_terminal_session_that_the_jailer_led(jail):
    controller, terminal = pty.openpty()
    jail.callback(os.close, controller)
    jail.callback(os.close, terminal)
    command = ["setsid", "--ctty", "--wait", *jail.command("--new-pid-ns", "--", "--stay")]
    subprocess.run(command, stdin=terminal, check=True, timeout=DEADLINE_S)

    process = jail.process()
    assert os.getsid(process.pid) == process.pid


def test_die_with_parent_leaves_a_child_to_wait_for(any_jail):
    probe = any_jail.start("--new-pid-ns", "--die-with-parent", os.getpid())
    assert probe.launched.wait() == 0
    process = any_jail.process()

    assert probe.ask("call unshare") is None
    assert os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1]) == -signal.SIGSYS


@pytest.mark.parametrize("flags", [[], ["--new-pid-ns", "--new-net-ns"]], ids=str)
def test_die_with_parent_holds_through_kill_9(any_jail, flags):
    shell = ["sh", "-c", '"$@" --die-with-parent $$ -- --stay; exec sleep 1000', "sh"]
    parent = any_jail.start(*flags, prefix=shell).launched
    process = any_jail.process()
    assert process.status("PPid") == [str(parent.pid)]

    parent.kill()
    assert process.has_ended()


def test_die_with_parent_refuses_a_parent_that_is_gone(jail):
    assert "is not the jailer's parent" in jail.refusal("--die-with-parent", os.getppid() or 1)


def test_jail_in_use_is_refused_and_left_alone(any_jail):
    probe = any_jail.start()
    assert "probe.pid exists" in any_jail.refusal()
    assert any_jail.process().pid == probe.launched.pid
    assert (any_jail.process().proc / "exe").samefile(any_jail.root / "probe")


def test_files_put_in_the_jail_beforehand_are_kept_and_an_old_program_is_replaced(any_jail):
    any_jail.make_file(any_jail.root / "kernel", "mine")
    any_jail.make_file(any_jail.root / "probe", "old")
    assert any_jail.start().ask("read /kernel") == "mine"


def test_many_jails_start_at_once_in_a_new_base(jail):
    probes = [jail.enter_context(Probe(jail.command(id=f"vm-{n}"))) for n in range(16)]
    assert [probe.ask("hostname") for probe in probes] == [f"vm-{n}" for n in range(16)]
