"""The loads that the benchmark puts on block, net and vsock: their checks, and what they cost."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from bench import datapath
from bench.monitors import CHECKOUT, HUTCH
from bench.places import in_own_network
from bench.process import BenchError

pytestmark = [pytest.mark.kvm, pytest.mark.x86_64]

LOADS = {load.name: load for load in datapath.LOADS}

MEASURE_BRIEFLY = """
import dataclasses, pathlib, sys
from bench.datapath import HUTCH, LOADS, measure_load
[load] = (dataclasses.replace(load, count=72) for load in LOADS if load.name == sys.argv[1])
print(*measure_load(load, HUTCH, pathlib.Path(sys.argv[2])))
"""


@pytest.mark.parametrize("name", [
    "write-4k-async", "read-1m-pages-async", "write-1m-pages-sync", "net-send-64k",
    "net-receive-64k", "net-receive-mtu", "vsock-send", "vsock-receive",
])
def test_load_moves_the_right_data_and_has_figures(name, tmp_path):
    figures = subprocess.check_output(
        [*in_own_network([]), sys.executable, "-c", MEASURE_BRIEFLY, name, tmp_path], cwd=CHECKOUT)
    assert [float(word) > 0 for word in figures.split()] == [True] * 3


def test_guest_notices_a_wrong_page_on_the_disk(tmp_path):
    load = LOADS["read-1m-sync"]
    with pytest.raises(BenchError, match="wrong data"), load.setting(HUTCH, tmp_path, 1) as guest:
        with (tmp_path / "disk").open("r+b") as disk:
            disk.seek(200 * datapath.PAGE_SIZE)
            disk.write(datapath.stamp(201))
        datapath.ask(guest, load.command.format(1))


def test_host_notices_a_write_that_was_not_made(tmp_path):
    load = LOADS["write-4k-sync"]
    with pytest.raises(BenchError, match="^9 pages"), load.setting(HUTCH, tmp_path, 10) as guest:
        datapath.ask(guest, load.command.format(9))


def test_far_end_notices_a_wrong_stream(tmp_path):
    with (pytest.raises(BenchError, match="stream is wrong"),
          datapath.far_end("receive", tmp_path / "socket", 1),
          socket.socket(socket.AF_UNIX) as stream):
        stream.connect(str(tmp_path / "socket"))
        stream.sendall(datapath.stamp(0).ljust(64 << 10))


def reads_and_writes(guest):
    """How many calls the drive's thread has made of read(), of write(), and of their kin."""
    [task] = (task for task in Path(f"/proc/{guest.pid}/task").iterdir()
              if (task / "comm").read_text() == "hutch_disk\n")
    return [int(count) for count in re.findall(r"sysc[rw]: (\d+)", (task / "io").read_text())]


@pytest.mark.parametrize("name, count, calls", [
    ("read-4k-single-sync", 100, 100), ("read-1m-pages-sync", 10, 20),
])
def test_request_takes_one_read_and_at_most_one_interrupt(name, count, calls, tmp_path):
    load = LOADS[name]
    with load.setting(HUTCH, tmp_path, 1 + count) as guest:
        datapath.ask(guest, load.command.format(1))
        before = reads_and_writes(guest)
        datapath.ask(guest, load.command.format(count))
        after = reads_and_writes(guest)
    assert after[0] - before[0] == calls
    # The interrupt of the first command may be counted late.
    assert 0 < after[1] - before[1] <= calls + 1
