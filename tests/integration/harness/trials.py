"""A store with things in it that hutch has acknowledged, and what must hold after any fault."""

import contextlib
import fcntl
import json
import os
import re
import select
import shutil
import signal
import zlib
from dataclasses import replace
from pathlib import Path

from harness.bare import BARE_KERNEL, SCRATCH, pattern
from harness.faults import Fault, Injector
from harness.hutch import Hutch, link_entries, plant
from harness.images import entry, layout_of, long_listing, read_file, root_file, symlink, tar
from harness.liar import initrd_named
from harness.monitor import BUILD, DEADLINE_S, IN_LAB, wait_until
from harness.proc import name_of

# One of these is in any error that the fault causes.
CAUSES = {
    Fault.FULL_DISK: "No space left on device|host's disk is full",
    Fault.IO_ERROR: "Input/output error",
    Fault.NO_DESCRIPTOR: "Too many open files",
    Fault.NO_MEMORY: "(?i)allocate memory|out of memory|no memory|memory is short"
                     "|cannot start thread.*Resource temporarily unavailable",
    Fault.KILL: "(?i)killed|has ended",
}

CGROUPS = Path("/sys/fs/cgroup")

VICTIMS = [""] * 8 + ["hutch", "hutch-keeper", "hutch-starter", "hutch-vmm"]

FILES = re.compile(r"record\.json|(root|disk)\.img|state|memory|\d+-\d+\.layer|keeper\.lock"
                   r"|control|jail")


def names_cause(errors, moment):
    """Another project's program does not always say why it has failed."""
    is_vague = moment.thread in ("mke2fs", "mksquashfs", "tar") and moment.fault in (
        Fault.IO_ERROR | Fault.NO_DESCRIPTOR | Fault.NO_MEMORY)
    return re.search(CAUSES[moment.fault], errors) or (is_vague and moment.thread in errors)


def sample(dice, moments, fault):
    """One for each place in the programs, shuffled. A third of the kills hit another process."""
    moments = [moment for moment in moments if moment.fault == fault]
    dice.shuffle(moments)
    return [replace(moment, victim=dice.choice(VICTIMS) if fault == Fault.KILL else "")
            for moment in {(it.thread, it.call, it.stack): it for it in moments}.values()]


def is_held(draft):
    with contextlib.ExitStack() as stack, contextlib.suppress(FileNotFoundError):
        stack.callback(os.close, fd := os.open(draft, os.O_RDONLY))
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class StandIn:
    """The freestanding guest as an agent. A story is numbered chapters, in RAM and on the disk."""
    SIZE = ["--memory", "64M", "--disk", "16M"]
    CHAPTER, FIRST_SECTOR, BUFFER = 8192, 20000, SCRATCH + (1 << 20)

    def __init__(self, hutch):
        hutch.install({"hutch": (BUILD / "tests/faults/hutch-on-any-kvm").read_bytes(),
                       "guest/vmlinux": BARE_KERNEL.read_bytes(),
                       "guest/initrd.img": initrd_named(b'bare="agent"')})
        hutch.program.chmod(0o755)

    def writing(self, chapter):
        address, size = SCRATCH + chapter * self.CHAPTER, self.CHAPTER
        return [f"fill {address} {size} {chapter << 20};"
                f"blk-write 1 {self.FIRST_SECTOR + chapter * size // 512} {address} {size}"]

    WRITTEN = "fill:\nblk-write: 0"

    def reading(self, chapters):
        """A command, and what it prints of the disk and then of RAM."""
        size = chapters * self.CHAPTER
        story = b"".join(pattern(self.CHAPTER, chapter << 20) for chapter in range(chapters))
        return [f"blk-read 1 {self.FIRST_SECTOR} {self.BUFFER} {max(size, 512)};"
                f"crc {self.BUFFER} {size}; crc {SCRATCH} {size}"], (
            f"blk-read: 0\ncrc: {zlib.crc32(story):#x}"), f"\ncrc: {zlib.crc32(story):#x}"


class World:
    """
    Each trial starts with the snapshot `old` and a full cache or, with no guest, the image `tiny`.
    `entries` has what each entry holds: a number of chapters, or an image's one file.
    """

    def __init__(self, hutch, has_guest, allocators):
        self.hutch, self.injector, self.allocators = hutch, Injector(hutch), allocators
        self.guest = StandIn(hutch) if has_guest else None
        self.first, self.variables = hutch.directory / "first", dict(hutch.env)
        self.rehearsed = {}
        for name in ("old", "new"):
            (hutch.directory / name).mkdir()
            (hutch.directory / name / "file").write_text(name)
            layout = layout_of(tar(entry("file"), symlink("link", "file")),
                               tar(entry("file", name.encode())), config=dict(Env=["KEY=value"]))
            (hutch.directory / f"{name}.tar").write_bytes(layout.archive())
        if has_guest:
            hutch.check("create", "--name", "base", *self.guest.SIZE)
            self.entries = {"sandboxes/base": 0}
            self.write("base")
            hutch.check("snapshot", "base", "old")
            hutch.check("rm", "base")
        else:
            hutch.check("image", "import", hutch.directory / "old.tar", "tiny")
        hutch.home.rename(self.first)

    def reset(self):
        self.hutch.remove_sandboxes()
        self.injector.wait_for_the_last_process()
        shutil.rmtree(self.hutch.home, ignore_errors=True)
        link_entries(self.first, self.hutch.home)
        self.hutch.env = dict(self.variables)
        self.entries = {"snapshots/old": 1} if self.guest else {"images/tiny": b"old"}

    def write(self, name):
        command = self.guest.writing(self.entries[f"sandboxes/{name}"])
        assert self.hutch.check("exec", name, *command) == self.guest.WRITTEN
        self.entries[f"sandboxes/{name}"] += 1

    def kill_keeper(self, name):
        keeper = os.pidfd_open(self.hutch.inspect(name)["keeper_pid"])
        signal.pidfd_send_signal(keeper, signal.SIGKILL)
        select.select([keeper], [], [], DEADLINE_S)
        os.close(keeper)

    @contextlib.contextmanager
    def set_for(self, scenario, allocators):
        """Yields the scenario's command, with all that exists by then under the injector."""
        self.reset()
        self.hutch.env |= scenario.variables
        if scenario.needs_base:
            with self.injector.tracing(allocators):
                self.hutch.check("create", "--name", "base", "--snapshot", "old")
            self.entries["sandboxes/base"] = 1
            self.write("base")
        if scenario.prepare:
            scenario.prepare(self)
        self.before = {key: self.survey(key) for key in self.entries}
        with self.injector.tracing(allocators):
            yield [word.format(self.hutch.directory) for word in scenario.command]

    def describe(self, key):
        """What does not differ from one making of an entry to the next."""
        directory, is_image = self.hutch.home / key, key.startswith("images/")
        record = json.loads((directory / "record.json").read_text())
        return (record.get("spec", {}) | {"image_id": None}, record.get("origin"),
                record.get("config"), is_image and set(long_listing(directory / "root.img")))

    def moments(self, scenario):
        if scenario not in self.rehearsed:
            with self.set_for(scenario, self.allocators) as command:
                scenario.output, self.rehearsed[scenario] = self.injector.rehearse(command)
            scenario.descriptions = {key: self.describe(key) for key in self.published()}
        return self.rehearsed[scenario]

    def check_story(self, chapters, *command, has_booted=False):
        reading, on_disk, in_ram = self.guest.reading(chapters)
        told = self.hutch.check(*command, *reading)
        assert told.startswith(on_disk + "\n") if has_booted else told == on_disk + in_ram, told

    def revive(self, name):
        """Starts it if it has stopped, which a keeper whose monitor has died may not know yet."""
        if self.hutch("exec", name, *self.guest.reading(0)[0]).returncode:
            self.hutch.check("stop", name)
            self.hutch.check("start", name)
            self.retell(name)

    def retell(self, name):
        """After a boot, checks the story on the disk and puts it into RAM again."""
        key = f"sandboxes/{name}"
        chapters, self.entries[key] = self.entries[key], 0
        self.check_story(chapters, "exec", name, has_booted=True)
        for _ in range(chapters):
            self.write(name)

    def check_sandbox(self, name):
        """It has all that was written, can take more, and has that after a crash too."""
        self.check_story(self.entries[f"sandboxes/{name}"], "exec", name)
        if name == "base":
            self.hutch.check("snapshot", name, "later")
            self.write(name)
            self.kill_keeper(name)
            self.hutch.check("start", name)
            self.check_story(self.entries["sandboxes/base"], "exec", name, has_booted=True)
            self.hutch.check("snapshots", "rm", "later")

    def survey(self, key):
        return {(path.name, status.st_ino, status.st_size, status.st_mtime_ns)
                for path in (self.hutch.home / key).glob("*") for status in [path.stat()]}

    def check_entries(self):
        for key, holds in self.entries.items():
            shelf, name = key.split("/")
            if shelf == "sandboxes":
                self.check_sandbox(name)
            elif self.survey(key) == self.before.get(key):
                continue
            elif shelf == "snapshots":
                self.check_story(holds, "run", "--snapshot", name)
            else:
                assert read_file(root_file(self.hutch, name), "file") == holds

    def published(self):
        return {f"{shelf}/{path.name}" for shelf in ("sandboxes", "snapshots", "images")
                for path in self.hutch.home.glob(f"{shelf}/*")}

    def check_nothing_is_left(self):
        hutch = self.hutch
        assert not [path for shelf in ("sandboxes", "snapshots", "images", "cache")
                    for path in hutch.home.glob(f"{shelf}/*/*") if not FILES.fullmatch(path.name)]
        running = sum(key.startswith("sandboxes/") for key in self.entries)
        wait_until(lambda: running == sum(name_of(it) != "hutch-files" for it in hutch.monitors()),
                   "a stray monitor to end")
        hutch.remove_sandboxes()
        self.injector.wait_for_the_last_process()
        # What could not be deleted is for the next removal, of anything.
        plant(hutch, "snapshots/anything")
        hutch.check("snapshots", "rm", "anything")
        assert hutch.litter() == []
        assert not any((CGROUPS / hutch.directory.name).glob("hutch-*"))
        assert hutch.directory.name not in Path("/proc/self/mountinfo").read_text()

    def has_taken_effect(self, scenario):
        if scenario.subject.startswith("images/") and scenario.holds:
            name = scenario.subject.removeprefix("images/")
            return read_file(root_file(self.hutch, name), "file") == scenario.holds
        is_there = scenario.subject in self.published()
        return scenario.subject and is_there == (scenario.holds is not None)

    def check(self, scenario, command, is_done, may_have_stopped=False):
        """Runs the command again unless it has done its work, and then looks at everything."""
        self.entries.pop(scenario.subject, None)
        subject = {} if scenario.holds is None else {scenario.subject: scenario.holds}
        self.entries |= subject if is_done else {}
        for key in self.entries if may_have_stopped else []:
            if key.startswith("sandboxes/"):
                self.revive(key.removeprefix("sandboxes/"))
        if not is_done:
            assert self.hutch.check(*command) == scenario.output
        self.entries |= subject
        if command[0] == "start":
            self.retell("base")
        assert {key: self.describe(key) for key in self.published()} == scenario.descriptions
        self.check_entries()
        self.check_nothing_is_left()

    def trial(self, scenario, moment):
        print(scenario.command, moment)
        allocators = self.allocators and moment.fault == Fault.NO_MEMORY
        with self.set_for(scenario, allocators) as command:
            outcome = self.injector.strike(command, moment)
        print(outcome)
        is_kill = moment.fault == Fault.KILL
        assert outcome.code in (0, 125) or (is_kill and outcome.code == -signal.SIGKILL)
        assert outcome.code or outcome.output == scenario.output
        if outcome.code < 0:
            wait_until(lambda: not any(map(is_held, self.hutch.home.glob("tmp/*"))),
                       "a keeper that has outlived its command to publish its sandbox")
        self.check(scenario, command, not outcome.code or self.has_taken_effect(scenario),
                   is_kill or "could not go on after a merge" in outcome.errors)
        assert outcome.code != 125 or names_cause(outcome.errors, moment), "its cause is not named"
        return outcome


@contextlib.contextmanager
def world_of(has_guest, allocators):
    """In the lab its sandboxes have cgroups, and do not start without."""
    with Hutch() as hutch:
        cgroup = CGROUPS / hutch.directory.name
        if IN_LAB:
            (CGROUPS / "cgroup.subtree_control").write_text("+cpu +memory +pids")
            cgroup.mkdir()
            hutch.env["HUTCH_CGROUP"] = cgroup.name
        yield World(hutch, has_guest, allocators)
    if IN_LAB:
        cgroup.rmdir()
