"""A jailer that cannot take one of its steps says why, and never runs the program without it."""

import os
import re
from collections import Counter

import pytest

from harness.jail import NEEDS_PRIVILEGE

pytestmark = NEEDS_PRIVILEGE

STEPS = """capset clone close_range fchdir fchmod fchownat fstatfs mkdirat mknodat mount
    mount_setattr move_mount open_tree openat pidfd_open pivot_root prctl seccomp sendfile setgroups
    sethostname setresgid setresuid setsid umount2 unshare write""".split()
# What a host may lack; and a first try, after which a user namespace is made.
OPTIONAL = r'"/proc/misc"|= -1 EPERM'


def traced(jail, id, flags, *options):
    """Returns the result, and the calls up to the program's start."""
    trace = jail.make_directory(jail.base / "probe") / "trace"
    result = jail.run(*flags, id=id, prefix=["strace", "-fD", "-o", trace, *options])
    calls, has_run, _ = trace.read_text().partition('execve("/probe"')
    return result, calls, bool(has_run)


def steps_in(calls):
    """Each with its number among its process's calls of that name, which is how strace counts."""
    seen, has_begun = Counter(), False
    for pid, call, rest in re.findall(r"^(\d+) +(\w+)\((.*)", calls, re.M):
        seen[pid, call] += 1
        has_begun |= call == "close_range"
        if has_begun and call in STEPS and not re.search(OPTIONAL, rest):
            yield call, seen[pid, call]


@pytest.mark.parametrize("is_daemon", [False, True], ids=["tied", "daemon"])
def test_failure_of_any_step_is_named_and_runs_nothing(any_jail, is_daemon):
    shared = any_jail.make_file(any_jail.directory / "shared/file", "")
    flags = ["--ro-bind", f"{shared}:/deep/file", "--bind", f"{shared.parent}:/shared"]
    flags += ["--daemonize", "--new-pid-ns"] if is_daemon else ["--die-with-parent", os.getpid()]
    # Under ./dev coverage, the first run of all also makes the file of counts.
    for id in ("first", "rehearsal"):
        result, calls, has_run = traced(any_jail, id, flags)
    assert has_run, result.stderr
    # One capability of the bounding set stands for the many between the first and the last.
    steps = [(call, nth) for call, nth in dict.fromkeys(steps_in(calls))
             if call != "prctl" or not 8 < nth < 40]
    assert len(steps) > 50

    for id, (call, nth) in enumerate(steps):
        result, _, has_run = traced(any_jail, id, flags, f"-einject={call}:error=EIO:when={nth}")
        assert (result.returncode, has_run) == (1, False), (call, nth)
        # A daemon's first write is its pid, and the jailer's own first is this message.
        assert "Input/output error" in result.stderr or (call, nth) == ("write", 1), (call, nth)
