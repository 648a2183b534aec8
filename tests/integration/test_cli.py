"""What hutch says without booting anything."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.monitor import CHECKOUT


def options_in(text):
    return set(re.findall(r"--[a-z][a-z-]*", text))


def test_help_and_manual_name_every_command_and_option(hutch):
    manual = (CHECKOUT / "docs/cli.md").read_text()
    commands = re.findall(r"^  (\w+(?: \w+)?)  ", hutch("--help").stdout.decode(), re.MULTILINE)
    assert {"run", "doctor"} <= set(commands)
    for command in map(str.split, commands):
        done = hutch(*command, "--help")
        assert done.returncode == 0 and f"`hutch {command[0]}" in manual
        assert f"Examples:\n  hutch {command[0]}" in done.stdout.decode()
        assert options_in(done.stdout.decode()) - options_in(manual) == set(), command


def test_version_is_printed(hutch):
    assert re.fullmatch(rb"hutch \d+\.\d+\.\d+\n", hutch("--version").stdout)


@pytest.mark.parametrize("args, cause", [
    ([], "Usage"),
    (["walk"], "no command 'walk'"),
    (["doctor", "who"], "no arguments"),
    (["run"], "needs a command"),
    (["run", "--"], "needs a command"),
    (["run", "--colour", "--", "true"], "unknown option --colour"),
    (["run", "--cpus", "0", "--", "true"], "--cpus: '0' is not a whole number from 1 to 32"),
    (["run", "--cpus", "33", "--", "true"], "from 1 to 32"),
    (["run", "--memory", "512", "--", "true"], "--memory: '512' needs a unit"),
    (["run", "--memory", "8M", "--", "true"], "--memory: 8M is too little"),
    (["run", "--timeout", "soon", "--", "true"], "--timeout: 'soon' is not a time"),
    (["run", "-e", "=x", "--", "true"], "has no name"),
    (["run", "-w", "--", "true"], "--workdir needs a value"),
    (["run", "--disk", "1M", "--", "true"], "--disk: 1M is not a size from 16M to 4T"),
    (["run", "--image", "a", "--snapshot", "b", "true"], "--image or --snapshot, not both"),
    (["create", "--name", "../up"], "'../up' is not a valid sandbox name"),
    (["create", "--label", "=x"], "has no key"),
    (["create", "sleep", "1"], "create takes no arguments"),
    (["exec", "box"], "exec takes NAME [--] COMMAND"),
    (["exec", "box", "--"], "exec needs a command"),
    (["exec", "box", "-i", "--", "cat"], "options go before the name"),
    (["exec", "box", "true"], "there is no sandbox 'box': 'hutch ls' lists them"),
    (["fork", "box", "--count", "0"], "--count: '0' is not a whole number from 1 to 1000"),
    (["fork", "box", "--count", "2", "--name", "one"], "only one child"),
    (["snapshot", "box", "a/b"], "'a/b' is not a valid snapshot name"),
    (["snapshots"], "snapshots takes ls, describe, merge or rm"),
    (["snapshots", "rm", "gone"], "there is no snapshot 'gone': 'hutch snapshots ls' lists them"),
])
def test_bad_usage_is_125_with_its_cause(hutch, args, cause):
    assert cause in hutch.refusal(*args)


def lacks(done):
    """Doctor's findings, as {need: why and fix}."""
    return dict(re.findall(r"^LACKING +(.*)\n( +why: .+\n +fix: .+)", done.stdout.decode(), re.M))


@pytest.mark.x86_64
def test_doctor_knows_whether_the_processor_can_run_linux_guests(hutch):
    able = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    able = able and not Path("/sys/module/kvm_pvm").exists()
    done = hutch("doctor")
    assert ("hardware virtualization" in lacks(done)) == (not able)
    assert done.returncode == (1 if lacks(done) else 0)
    if not able:
        refusal = hutch("run", "--", "true")
        assert refusal.returncode == 125 and b"hutch-lab" in refusal.stderr


def test_doctor_names_a_missing_file_and_an_unusable_home(hutch):
    hutch.install()
    (hutch.directory / "lib/hutch/guest/vmlinux").unlink()
    done = hutch("doctor", env={"HUTCH_HOME": "/dev/null/home"})
    assert done.returncode == 1
    assert "lib/hutch/guest/vmlinux" in lacks(done)["hutch's programs and guest files"]
    assert "HUTCH_HOME" in lacks(done)["a directory for state"]


@pytest.mark.lab
def test_root_is_told_of_a_file_that_its_monitors_could_not_read(hutch):
    hutch.install()
    (hutch.directory / "lib/hutch/guest/vmlinux").chmod(0o600)
    assert "guest/vmlinux. Open it to others" in hutch.refusal("run", "--", "true")


@pytest.mark.parametrize("names, store", [
    (["HUTCH_HOME", "XDG_STATE_HOME"], "HUTCH_HOME/sandboxes"),
    (["XDG_STATE_HOME", "HOME"], "XDG_STATE_HOME/hutch/sandboxes"),
    (["HOME"], "HOME/.local/state/hutch/sandboxes"),
])
def test_state_is_private_and_goes_where_the_variables_say(hutch, tmp_path, names, store):
    for name in names:
        (tmp_path / name).mkdir()
    hutch.check("ls", env={name: os.fspath(tmp_path / name) for name in names})
    assert list(tmp_path.rglob("sandboxes")) == [tmp_path / store]
    assert (tmp_path / store).stat().st_mode & 0o777 == 0o700


def test_state_directory_that_is_relative_or_another_users_is_passed_over(hutch, tmp_path):
    theirs = "/"
    if os.geteuid() == 0:
        (theirs := tmp_path / "theirs").mkdir()
        os.chown(theirs, 12, 12)
    for path in ("relative", theirs):
        hutch.check("ls", env={"HOME": tmp_path, "XDG_STATE_HOME": path}, cwd=tmp_path)
    assert list(tmp_path.rglob("sandboxes")) == [tmp_path / ".local/state/hutch/sandboxes"]


@pytest.mark.linux
@pytest.mark.parametrize("spoil, need, advice", [
    ("mount -t tmpfs none /dev", "access to KVM", "modprobe"),
    ("mount --bind /dev/kvm /dev/kvm && mount -o remount,bind,nodev /dev/kvm", "access to KVM",
     "usermod"),
    ("echo 0 >/proc/sys/user/max_user_namespaces", "user namespaces", "max_user_namespaces"),
])
def test_host_that_lacks_something_is_told_how_to_get_it(hutch, spoil, need, advice):
    def spoiled(*args):
        return subprocess.run(["unshare", "--map-root-user", "--mount", "sh", "-c",
                               f'{spoil} && exec "$@"', "sh", hutch.program, *args],
                              env=hutch.env, capture_output=True)

    done = spoiled("doctor")
    assert done.returncode == 1 and list(lacks(done)) == [need] and advice in lacks(done)[need]
    done = spoiled("run", "--", "true")
    assert done.returncode == 125 and re.search(b"hutch-lab|hutch doctor", done.stderr)
