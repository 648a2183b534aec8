"""Cgroups. A controller serves one version at a time, so each version has its own here."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.jail import GID, UID, Jail
from harness.monitor import wait_until

pytestmark = pytest.mark.lab

V2 = Path("/sys/fs/cgroup")
V2_FLAGS = ["--cgroup-version", "2"]
V1_HIERARCHIES = ["freezer", "cpu,cpuacct"]


def remove_children(cgroup):
    for child in filter(Path.is_dir, cgroup.iterdir()):
        remove_children(child)
        child.rmdir()


def count_cgroups(controller):
    rows = map(str.split, Path("/proc/cgroups").read_text().splitlines())
    return next(int(row[2]) for row in rows if row[0] == controller)


def cgroups_of(process):
    """By controllers, which are "" for version 2."""
    lines = (process.proc / "cgroup").read_text().splitlines()
    return dict(line.split(":")[1:] for line in lines)


def value(path):
    return path.read_text().strip()


@pytest.fixture(scope="module")
def v1(tmp_path_factory):
    top = tmp_path_factory.mktemp("cgroup v1")
    for name in V1_HIERARCHIES:
        (top / name).mkdir()
        subprocess.check_call(["mount", "-t", "cgroup", "-o", name, "cgroup", top / name])
    yield top
    for name in V1_HIERARCHIES:
        remove_children(top / name)
        # A hierarchy that is unmounted before its cgroups are quite gone keeps its controllers.
        wait_until(lambda: count_cgroups(name.split(",")[0]) == 1, "the cgroups to go")
        subprocess.check_call(["umount", top / name])


@pytest.fixture(scope="module", autouse=True)
def clean_v2():
    yield
    for name in ("probe", "nested", "existing", "delegated"):
        if (V2 / name).exists():
            remove_children(V2 / name)
            (V2 / name).rmdir()


def test_v1_makes_a_cgroup_in_each_hierarchy_that_is_named(v1, jail):
    jail.start("--cgroup", "cpu.shares=77", "--cgroup", "cpuacct.usage=0",
               "--cgroup", "freezer.state=THAWED")

    cgroups = cgroups_of(jail.process())
    assert cgroups["cpu,cpuacct"] == cgroups["freezer"] == "/probe/vm" != cgroups[""]
    assert value(v1 / "cpu,cpuacct/probe/vm/cpu.shares") == "77"


def test_v1_fills_an_empty_cpuset_from_above(jail, stand_in_host):
    """On plain files, since the lab's kernel is built without version 1 of this controller."""
    top = jail.directory / "cpuset"
    for cgroup, cpus, mems in [(".", "0-7", "0-1"), ("a", "2-5", ""), ("a/b", "", ""),
                               ("a/b/vm", "", "")]:
        for name, text in {"cpuset.cpus": cpus, "cpuset.mems": mems, "tasks": ""}.items():
            jail.make_file(top / cgroup / name, text + "\n")
    stand_in_host.run(f"""mount -t tmpfs tmpfs /proc; mkdir /proc/self
                          echo cgroup {top} cgroup rw,cpuset 0 0 >/proc/self/mounts""")

    jail.start("--parent-cgroup", "a/b", "--cgroup", "cpuset.cpus=3-4", prefix=stand_in_host.prefix)
    for cgroup, cpus in [("a", "2-5"), ("a/b", "2-5"), ("a/b/vm", "3-4")]:
        assert value(top / cgroup / "cpuset.cpus") == cpus
        assert value(top / cgroup / "cpuset.mems") == "0-1"


def test_v1_parent_alone_does_nothing_and_says_so(v1, jail):
    result = jail.run("--parent-cgroup", "alone")
    assert result.returncode == 0 and "no effect" in result.stderr
    assert not list(v1.glob("*/alone"))


def test_v2_enables_controllers_all_the_way_down_and_holds_a_daemon(jail):
    result = jail.run(*V2_FLAGS, "--parent-cgroup", "nested/b", "--cgroup", "pids.max=9",
                      "--cgroup", "memory.max=64M", "--daemonize", "--new-pid-ns", "--", "--stay")
    assert (result.returncode, result.stderr) == (0, "")

    cgroup = V2 / "nested/b/vm"
    pid = str(jail.process().pid)
    wait_until(lambda: value(cgroup / "cgroup.procs") == pid, "the process in between to exit")
    assert (value(cgroup / "pids.max"), value(cgroup / "memory.max")) == ("9", str(64 << 20))


def test_v2_takes_the_cpuset_that_the_go_sdk_asks_for(jail):
    jail.start(*V2_FLAGS, "--cgroup", "cpuset.mems=0", "--cgroup", "cpuset.cpus=0")
    assert cgroups_of(jail.process())[""] == "/probe/vm"
    assert value(V2 / "probe/vm/cpuset.cpus") == "0"


def test_v2_limit_is_in_force(jail):
    assert jail.start(*V2_FLAGS, "--cgroup", "pids.max=1").ask("thread") == "EAGAIN"


def test_v2_without_settings_joins_the_parent(jail):
    (V2 / "existing").mkdir()
    jail.start(*V2_FLAGS, "--parent-cgroup", "existing")
    assert cgroups_of(jail.process())[""] == "/existing"


def test_v2_without_settings_makes_nothing(jail):
    result = jail.run(*V2_FLAGS, "--parent-cgroup", "absent")
    assert result.returncode == 0 and "no cgroup" in result.stderr
    assert not (V2 / "absent").exists()


def test_v2_delegated_cgroup_needs_no_root():
    (V2 / "cgroup.subtree_control").write_text("+pids")
    (V2 / "delegated/shell").mkdir(parents=True)
    for name in (".", "cgroup.procs", "cgroup.subtree_control"):
        os.chown(V2 / "delegated" / name, UID, GID)
    enter = ["sh", "-c", f'echo 0 >{V2}/delegated/shell/cgroup.procs && exec "$@"', "sh",
             "setpriv", f"--reuid={UID}", f"--regid={GID}", "--clear-groups"]

    with Jail(rootless=True) as jail:
        jail.start(*V2_FLAGS, "--parent-cgroup", "delegated", "--cgroup", "pids.max=9",
                   prefix=enter, popen=dict(user=0, group=0))
        assert cgroups_of(jail.process())[""] == "/delegated/vm"


@pytest.mark.parametrize("version, setting, cause", [
    (1, "nonesuch.x=1", "controller 'nonesuch'"),
    (1, "pids.max=1", "--cgroup-version"),
    (1, "cpu.nonesuch=1", "cpu.nonesuch: No such file"),
    (2, "cpu.weight=1", "controller 'cpu'"),
    (2, "pids.max=lots", "'lots'"),
])
def test_bad_setting_is_named_and_the_jail_can_be_tried_again(v1, jail, version, setting, cause):
    assert cause in jail.refusal("--cgroup-version", version, "--cgroup", setting)
    assert jail.run().returncode == 0
