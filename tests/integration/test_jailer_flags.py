"""The jailer's command line. A bad one is refused by name, before anything is made."""

import os
import re
import subprocess

import pytest

from harness.jail import JAILER, NEEDS_PRIVILEGE, ORDINARY_USER
from harness.monitor import CHECKOUT

pytestmark = NEEDS_PRIVILEGE


@pytest.mark.parametrize("name, value, cause", [
    ("id", None, "--id is required"),
    ("id", "", "--id"),
    ("id", "a_b", "'a_b'"),
    ("id", "../x", "'../x'"),
    ("id", "a" * 65, "1 to 64"),
    ("exec_file", None, "--exec-file is required"),
    ("exec_file", "/missing", "/missing: No such file"),
    ("exec_file", "/usr", "not an executable file"),
    ("exec_file", "/etc/passwd", "not an executable file"),
    ("uid", None, "--uid and --gid are required"),
    ("gid", None, "--uid and --gid are required"),
    ("uid", "root", "--uid: 'root'"),
    ("uid", -1, "--uid: '-1'"),
    ("uid", 2**32 - 1, "--uid"),
    ("gid", 2**32, "--gid"),
    ("chroot_base_dir", "/missing", "/missing: No such file"),
    ("chroot_base_dir", "/etc/passwd", "Not a directory"),
])
def test_bad_value_of_a_usual_flag(jail, name, value, cause):
    assert cause in jail.refusal(**{name: value})
    assert os.listdir(jail.base) == []


@pytest.mark.parametrize("flags, cause", [
    ("--frobnicate", "--frobnicate"),
    ("stray", "'stray'"),
    ("--id again", "--id is given twice"),
    ("--netns", "--netns needs a value"),
    ("--netns /missing", "/missing: No such file"),
    ("--netns /proc/self/ns/uts", "not a network namespace"),
    ("--netns /proc/self/ns/net --new-net-ns", "exclude each other"),
    ("--daemonize --die-with-parent 1", "exclude each other"),
    ("--die-with-parent 0", "--die-with-parent: '0'"),
    ("--resource-limit nproc=1", "'nproc=1'"),
    ("--resource-limit fsize", "'fsize'"),
    ("--resource-limit no-file=many", "'many'"),
    ("--cgroup-version 3", "'3'"),
    ("--cgroup cpu.shares", "CONTROLLER.PROPERTY=VALUE"),
    ("--cgroup cpu.shares=", "CONTROLLER.PROPERTY=VALUE"),
    ("--cgroup cpu.shares=1=2", "CONTROLLER.PROPERTY=VALUE"),
    ("--cgroup shares=1", "CONTROLLER.PROPERTY=VALUE"),
    ("--cgroup cpu.x/../y=1", "CONTROLLER.PROPERTY=VALUE"),
    ("--parent-cgroup /a", "'/a'"),
    ("--parent-cgroup a/../b", "'a/../b'"),
    ("--parent-cgroup .", "'.'"),
    ("--bind /usr", "HOST:JAIL"),
    ("--bind :/x", "HOST:JAIL"),
    ("--bind /usr:/", "'/'"),
    ("--ro-bind /usr:/a/../../b", "'/a/../../b'"),
    ("--ro-bind /missing:/x", "/missing: No such file"),
])
def test_bad_flag(jail, flags, cause):
    assert cause in jail.refusal(*flags.split())
    assert os.listdir(jail.base) == []


def test_longest_id_is_accepted(jail):
    assert jail.start(id="A-9z" * 16).ask("hostname") == "A-9z" * 16


def test_ordinary_user_is_pointed_to_rootless(jail):
    assert "--rootless" in jail.refusal(popen=ORDINARY_USER)


def test_version_overrides_everything():
    output = subprocess.check_output([JAILER, "--frobnicate", "--version"], text=True)
    assert re.fullmatch(r"Jailer v\d+\.\d+\.\d+\nhutch-jailer \S+\n", output)


def test_help_and_manual_list_the_same_flags():
    usage = subprocess.check_output([JAILER, "--help"], text=True)
    manual = (CHECKOUT / "docs/jailer.md").read_text()
    first_columns = " ".join(re.findall(r"^\| (`--[^|]*)", manual, re.MULTILINE))
    assert set(re.findall(r"--[a-z-]+", usage)) == set(re.findall(r"--[a-z-]+", first_columns))
