"""
What makes a start quick and a monitor small, by counts that no load on the host can change. Each
budget is about a fifth above today's count. ./dev bench measures the times that follow from them.
"""

import re
import subprocess

import pytest

from bench import snapshots, starts
from bench.monitors import HUTCH
from bench.stopwatch import connect, request, time_of
from harness.jail import JAILER, NEEDS_PRIVILEGE
from harness.metrics import Metrics
from harness.monitor import KERNEL, VMM, wait_until

pytestmark = pytest.mark.x86_64


def calls_before(last, command, steps, directory):
    """Threads wait for each other more or less often, so those calls do not count."""
    trace = directory / "trace"
    time_of(["strace", "-fD", "-o", str(trace), "-etrace=!futex", *command], *steps)
    text = wait_until(lambda: last in (text := trace.read_text()) and text, last)
    return len(re.findall(r"^\d+ +\w+\(", text.partition(last)[0], re.M))


@pytest.mark.host
@pytest.mark.parametrize("program, budget_kib", [(VMM, 1500), (JAILER, 1100)],
                         ids=["monitor", "jailer"])
def test_size_of_a_program_as_it_is_shipped(program, budget_kib):
    assert starts.as_shipped(program).stat().st_size < budget_kib * 1024


def test_system_calls_to_the_first_reply(tmp_path):
    path = tmp_path / "api.sock"
    assert calls_before("sendto(", [HUTCH.program, "--api-sock", str(path)],
                        [connect(path), request("GET", "/")], tmp_path) < 95


@pytest.mark.kvm
@pytest.mark.parametrize("monitor", [pytest.param(HUTCH, marks=NEEDS_PRIVILEGE, id="copied")])
def test_system_calls_through_the_jailer_to_the_guest(tmp_path, monitor):
    command = starts.jails(monitor, tmp_path, 1)
    assert calls_before("KVM_RUN", command, [starts.FIRST_LINE], tmp_path) < 400


@pytest.mark.kvm
def test_system_calls_to_a_restored_guest(tmp_path):
    snapshots.make_snapshot(128, tmp_path)
    assert calls_before("KVM_RUN", *snapshots.restoring(HUTCH, tmp_path, tmp_path), tmp_path) < 195


@pytest.mark.linux
def test_exits_to_the_monitor_while_linux_boots(boot_linux):
    """The console is silent, as each byte of a chance warning would be two more."""
    made = []
    boot_linux(boot_args="loglevel=1", configure=lambda monitor: made.append(Metrics(monitor)))
    exits = {kind: made[0].total("vcpu", f"exit_{kind}")
             for kind in ("io_in", "io_out", "mmio_read", "mmio_write")}
    assert sum(exits.values()) < 1000, exits


@pytest.mark.host
@pytest.mark.parametrize("table, budget_kib", [(".altinstructions", 42), (".return_sites", 145)])
def test_places_that_linux_patches_while_it_boots(table, budget_kib):
    """Going through these two tables is a third of the boot."""
    sizes = subprocess.check_output(["size", "-A", KERNEL], text=True).split()
    assert int(sizes[sizes.index(table) + 1]) < budget_kib * 1024
