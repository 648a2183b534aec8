"""Saves that are live, refused, short of space or killed. None of them loses anything."""

import itertools
import json
import os
import resource
import select
import signal
import zlib
from pathlib import Path

import pytest

from harness.arch import MIB, address_of
from harness.bare import SCRATCH, boot_source, pattern
from harness.monitor import DEADLINE_S, wait_until
from harness.proc import children_of
from harness.snapshot import Snapshot, merge, same_bytes

pytestmark = pytest.mark.kvm


def boot(guest):
    guest.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": 64, "track_dirty_pages": True})
    guest.boot().run("fill", SCRATCH, MIB, 1)
    return guest


def seed_of(guest):
    crc = guest.crc(SCRATCH, MIB)
    return next(seed for seed in range(1, 5) if crc == zlib.crc32(pattern(MIB, seed)))


def tampering(call, how):
    """A prefix under which the kernel is made to do something else for a system call."""
    return ["strace", "-f", "-o", "/dev/null", "-e", f"trace={call}", "-e", f"inject={call}:{how}"]


def test_save_needs_a_paused_guest_and_two_files_that_it_can_write(bare, snapshots, tmp_path):
    saved = snapshots("a")
    assert "before starting" in bare.request("PUT", "/snapshot/create", saved.create_body()).fault
    boot(bare)
    assert "pause" in bare.request("PUT", "/snapshot/create", saved.create_body()).fault
    bare.patch("/vm", {"state": "Paused"})
    os.mkfifo(tmp_path / "fifo")
    for fields, cause in [
        ({"mem_file_path": saved.state}, "same file"),
        ({"mem_file_path": f"{tmp_path}/./a.state"}, "being written already"),
        ({"mem_file_path": tmp_path / "fifo"}, "not a regular file"),
        ({"mem_file_path": tmp_path / "no/where"}, "No such file"),
        ({"snapshot_path": tmp_path}, "not a regular file"),
    ]:
        fault = bare.request("PUT", "/snapshot/create", saved.create_body(**fields)).fault
        assert cause in fault and next(iter(fields)) in fault
    assert os.listdir(tmp_path) == ["fifo"]


def test_save_goes_through_links_and_keeps_the_mode_of_what_it_replaces(spawn_bare, snapshots):
    guest = boot(spawn_bare())
    inside, outside = snapshots("inside"), snapshots("outside")
    inside.state.symlink_to(outside.state.name)
    outside.memory.touch(0o600)
    os.link(outside.memory, inside.memory)
    inside.take(guest)
    assert seed_of(outside.load(spawn_bare())) == 1
    inside.take(guest)
    assert inside.state.is_symlink() and inside.memory.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("file, limit", [("memory", MIB), ("state", 100)])
def test_save_beyond_the_file_size_limit_is_refused_and_does_not_end_the_monitor(
        bare, snapshots, file, limit):
    resource.prlimit(boot(bare).pid, resource.RLIMIT_FSIZE, (limit, limit))
    body = snapshots("a").create_body(live=file == "memory")
    if file == "state":
        bare.patch("/vm", {"state": "Paused"})
        del body["mem_file_path"]
    assert "File too large" in bare.request("PUT", "/snapshot/create", body).fault
    bare.patch("/vm", {"state": "Resumed"})
    assert seed_of(bare) == 1


@pytest.mark.parametrize("live", [False, True], ids=["paused", "live"])
@pytest.mark.parametrize("type", ["Full", "Diff"])
def test_full_disk_loses_neither_the_last_snapshot_nor_a_dirty_page(spawn_bare, snapshots, tmp_path,
                                                                    type, live):
    (tmp_path / "small").mkdir()
    mount = f'mount -t tmpfs -o size=2m none {tmp_path}/small && exec "$@"'
    guest = boot(spawn_bare(prefix=["unshare", "-rm", "sh", "-c", mount, "-"]))
    seen_from_here = Path(f"/proc/{guest.pid}/root{tmp_path}/small")
    earlier = Snapshot.named(tmp_path / "small", "a").take(guest)

    guest.run("fill", SCRATCH, 4 * MIB, 2)
    guest.patch("/vm", {"state": "Resumed" if live else "Paused"})
    target = earlier if type == "Full" else Snapshot.named(tmp_path / "small", "b")
    body = target.create_body(type, live=live)
    assert "No space left" in guest.request("PUT", "/snapshot/create", body).fault
    assert sorted(os.listdir(seen_from_here)) == ["a.mem", "a.state"]
    earlier = Snapshot.named(seen_from_here, "a")
    assert seed_of(earlier.load(spawn_bare())) == 1

    guest.patch("/vm", {"state": "Resumed"})
    guest.run("fill", address_of(32 * MIB), MIB, 3)
    diff = snapshots("diff").take(guest, "Diff", resume=False)
    merged = merge(tmp_path / "merged", earlier.memory, diff.memory)
    assert same_bytes(merged, snapshots("full").take(guest).memory)


def outcomes_of_kills(spawn_bare, snapshots, tmp_path, type):
    """Saves over an earlier snapshot, and kills the monitor at each call that changes a file."""
    first = snapshots("first").take(boot(spawn_bare()))
    saved = snapshots("a")
    for call in ("ftruncate", "pwritev", "fdatasync", "fsync", "renameat"):
        for count in itertools.count(1):
            saved.state.write_bytes(first.state.read_bytes())
            saved.memory.unlink(missing_ok=True)
            merge(saved.memory, first.memory)
            guest = spawn_bare(prefix=tampering(call, f"signal=KILL:when={count}"))
            first.load(guest, track_dirty_pages=True).run("fill", SCRATCH, MIB, 2)
            try:
                saved.take(guest, type)
                break
            except (AssertionError, ConnectionError):
                assert guest.wait() == -signal.SIGKILL
            finally:
                guest.close()
            with spawn_bare() as clone:
                reply = clone.request("PUT", "/snapshot/load", saved.load_body())
                outcome = seed_of(clone) if reply.status == 204 else reply.fault
            if outcome in (1, 2):
                assert same_bytes(saved.memory, first.memory) == (outcome == 1)
                assert (saved.state.read_bytes() == first.state.read_bytes()) == (outcome == 1)
            yield call, outcome
    assert not list(tmp_path.glob("*.partial"))


def test_kill_leaves_the_old_snapshot_or_the_new_one_or_a_pair_that_one_rename_mends(
        spawn_bare, snapshots, tmp_path):
    outcomes = []
    for call, outcome in outcomes_of_kills(spawn_bare, snapshots, tmp_path, "Full"):
        if outcome not in (1, 2):
            assert call == "renameat" or call == "fsync"
            assert "another snapshot" in outcome
            (tmp_path / "a.state.partial").rename(tmp_path / "a.state")
            with snapshots("a").load(spawn_bare()) as clone:
                assert seed_of(clone) == 2
        outcomes.append(outcome)
    assert outcomes.count(1) > 5 and outcomes.count(2) == 1
    assert len(outcomes) - outcomes.count(1) - outcomes.count(2) == 2


def test_kill_in_a_merge_in_place_leaves_no_mixture_that_loads(spawn_bare, snapshots, tmp_path):
    outcomes = outcomes_of_kills(spawn_bare, snapshots, tmp_path, "Diff")
    refusals = [outcome for _, outcome in outcomes if outcome not in (1, 2)]
    assert refusals and all("another snapshot" in fault for fault in refusals)


def test_live_clones_are_apart_from_their_parent_and_each_other_and_outlive_them(spawn_bare,
                                                                                 snapshots):
    parent = boot(spawn_bare())
    saved = snapshots("a")
    reply = parent.request("PUT", "/snapshot/create", saved.create_body(live=True)).json
    assert reply.pop("pause_us") > 0
    assert reply == dict(snapshot_path=str(saved.state), mem_file_path=str(saved.memory), drives=[])
    assert parent.get("/")["state"] == "Running"

    sibling, clone = saved.load(spawn_bare()), saved.load(spawn_bare())
    for seed, guest in enumerate((parent, sibling), 2):
        guest.run("fill", SCRATCH, MIB, seed)
        guest.close()
    saved.memory.unlink()
    assert seed_of(clone) == 1


class HeldSave:
    """A live snapshot whose writer is stopped before it has copied any memory."""

    def __init__(self, spawn_bare, tmp_path):
        self.guest = boot(spawn_bare(prefix=tampering("ftruncate", "signal=STOP")))
        self.snapshot = Snapshot.named(tmp_path, "held")
        self.connection = self.guest.connect()
        body = json.dumps(self.snapshot.create_body("Diff", live=True), default=str)
        self.connection.send(f"PUT /snapshot/create HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
                             f"{body}GET /version HTTP/1.1\r\n\r\n".encode())
        self.monitor_pid = self.child_of(self.guest.pid)
        self.writer_pid = self.child_of(self.monitor_pid)
        partial = tmp_path / "held.mem.partial"
        wait_until(lambda: partial.stat().st_size, "the writer to reach its stop")

    @staticmethod
    def child_of(pid):
        child, = wait_until(lambda: children_of(pid), "a child")
        return child

    def let_writer_end(self):
        def has_ended():
            try:
                os.kill(self.writer_pid, signal.SIGCONT)
            except ProcessLookupError:
                return True

        wait_until(has_ended, "the writer to end")

    def release(self):
        self.let_writer_end()
        return self.connection.reply()


@pytest.fixture
def held(spawn_bare, tmp_path):
    held = HeldSave(spawn_bare, tmp_path)
    with held.connection:
        yield held


def test_guest_and_api_run_while_memory_is_copied_and_the_copy_misses_their_writes(
        held, spawn_bare, snapshots):
    held.guest.run("fill", SCRATCH, MIB, 2)
    second = snapshots("second").create_body(live=True)
    assert "still being written" in held.guest.request("PUT", "/snapshot/create", second).fault
    assert held.release().status == 200
    assert "hutch_version" in held.connection.reply().json
    assert seed_of(held.snapshot.load(spawn_bare())) == 1


def test_guest_that_ends_during_a_live_snapshot_does_not_take_it_along(held, spawn_bare, snapshots):
    held.guest.send("reset")
    body = snapshots("late").create_body(live=True)
    wait_until(lambda: "ended" in held.guest.request("PUT", "/snapshot/create", body).fault, "it")
    assert held.release().status == 200
    assert held.guest.wait() == 0
    assert seed_of(held.snapshot.load(spawn_bare())) == 1


def test_killed_writer_fails_its_snapshot_and_forgets_no_dirty_page(held, spawn_bare, tmp_path):
    os.kill(held.writer_pid, signal.SIGKILL)
    assert "killed by signal 9" in held.connection.reply().fault
    assert not list(tmp_path.glob("held*"))

    # A merge in place makes no call of the kind that is being tampered with.
    with held.snapshot.memory.open("wb") as file:
        file.truncate(64 * MIB)
    assert seed_of(held.snapshot.take(held.guest, "Diff").load(spawn_bare())) == 1


def test_signal_to_the_writer_leaves_the_monitor_its_console(held):
    def stream_flags():
        infos = (Path(f"/proc/{held.monitor_pid}/fdinfo/{fd}").read_text() for fd in (0, 1))
        return [line for info in infos for line in info.splitlines() if line.startswith("flags")]

    before = stream_flags()
    os.kill(held.writer_pid, signal.SIGTERM)
    assert "killed by signal 15" in held.release().fault
    assert stream_flags() == before


def test_client_that_leaves_during_a_live_snapshot_does_not_stop_it(held, spawn_bare):
    held.connection.close()
    held.guest.run("fill", SCRATCH, MIB, 2)
    held.let_writer_end()
    wait_until(held.snapshot.state.exists, "the snapshot")
    assert held.guest.get("/")["state"] == "Running"
    assert seed_of(held.snapshot.load(spawn_bare())) == 1


def test_writer_dies_with_its_monitor(held):
    writer = os.pidfd_open(held.writer_pid)
    os.kill(held.monitor_pid, signal.SIGKILL)
    assert select.select([writer], [], [], DEADLINE_S)[0]
    os.close(writer)
    assert not held.snapshot.state.exists()


def test_counting_guest_skips_and_repeats_no_number_across_generations(spawn_monitor, snapshots):
    guest = spawn_monitor("--level", "Off")
    guest.put("/boot-source", boot_source("count"))
    guest.start()
    text = ""
    for generation in range(10):
        wait_until(lambda: guest.console.count("\n") > 3, "the guest to count")
        guest.patch("/vm", {"state": "Paused"})
        saved = snapshots(generation).take(guest, live=True)
        assert guest.get("/")["state"] == "Paused"
        guest.process.terminate()
        guest.wait()
        text += guest.console
        guest = saved.load(spawn_monitor("--level", "Off"))
    numbers = [int(line) for line in text.partition("count:\n")[2].splitlines()[:-1]]
    assert numbers == list(range(len(numbers))) and len(numbers) > 30
