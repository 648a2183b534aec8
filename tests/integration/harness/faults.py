"""Runs hutch under tests/faults' injector, which makes one chosen call fail or be its last."""

import contextlib
import ctypes
import enum
import fcntl
import mmap
import os
import signal
from collections import Counter
from dataclasses import dataclass, field

from harness.monitor import BUILD, DEADLINE_S, wait_until
from harness.proc import name_of

INJECTOR = BUILD / "tests/faults/inject"


class Fault(enum.IntFlag):
    """A full disk lasts until the command has ended. The others strike once."""
    FULL_DISK = 1
    IO_ERROR = 2
    NO_DESCRIPTOR = 4
    NO_MEMORY = 8
    KILL = 16


class Plan(ctypes.Structure):
    _fields_ = [("fault", ctypes.c_uint32), ("countdown", ctypes.c_int32),
                ("struck", ctypes.c_int32), ("watches_allocators", ctypes.c_uint32),
                ("thread", ctypes.c_char * 32), ("call", ctypes.c_char * 32)]


@dataclass(frozen=True)
class Moment:
    """The Nth call of that name, by threads of that name, which the fault could befall."""
    fault: Fault
    thread: str
    call: str
    nth: int
    file: str = ""
    stack: str = field(default="", repr=False)
    # For a kill: the name of the processes that die, if not the caller's.
    victim: str = ""


@dataclass
class Outcome:
    code: int
    output: str
    errors: str
    came: bool  # whether the moment did, as the number of some calls varies


class Injector:
    """What is started while it is `tracing` can be struck, then or at any later time."""

    def __init__(self, hutch):
        self.hutch = hutch
        self.list = hutch.directory / "moments"
        self.list.touch()
        self.file = hutch.directory / "plan"
        self.file.write_bytes(bytes(Plan()))
        with self.file.open("r+b") as file:
            self.plan = Plan.from_buffer(mmap.mmap(file.fileno(), 0))

    @contextlib.contextmanager
    def tracing(self, allocators):
        self.plan.watches_allocators = allocators
        self.hutch.prefix = [INJECTOR, self.hutch.directory]
        try:
            yield
        finally:
            self.hutch.prefix = []

    @contextlib.contextmanager
    def _following(self, faults, thread="", call="", nth=0):
        plan = self.plan
        plan.thread, plan.call, plan.countdown, plan.struck = thread.encode(), call.encode(), nth, 0
        plan.fault = faults
        try:
            yield
        finally:
            plan.fault = 0

    def rehearse(self, command):
        """Runs it unharmed, and lists the moments at which it could have been."""
        self.list.write_bytes(b"")
        with self._following(sum(Fault)):
            output = self.hutch.check(*command)
        moments, seen = [], Counter()
        for line in self.list.read_text().splitlines():
            thread, call, file, faults, stack = line.split("\t")
            for fault in Fault(int(faults) if thread != INJECTOR.name else 0):
                seen[fault, thread, call] += 1
                moments += [Moment(fault, thread, call, seen[fault, thread, call], file, stack)]
        return output, moments

    def _kill(self, victim):
        """The thread that was struck is held until the plan changes."""
        pids = [pid for pid in self.hutch.processes() if name_of(pid) == victim]
        for pid in pids if victim else [self.plan.struck]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.plan.fault = 0
        return bool(pids or not victim)

    def strike(self, command, moment):
        with (self._following(moment.fault, moment.thread, moment.call, moment.nth),
              self.hutch.start(*command, text=True) as process):
            has_killed = False
            if moment.fault == Fault.KILL:
                wait_until(lambda: self.plan.struck or process.poll() is not None, "the moment")
                has_killed = self.plan.struck and self._kill(moment.victim)
            output, errors = process.communicate(timeout=DEADLINE_S)
        came = has_killed if moment.fault == Fault.KILL else self.plan.struck
        return Outcome(process.returncode, output.strip(), errors, bool(came))

    def wait_for_the_last_process(self):
        """A tracer has its lock for as long as anything lives that its command started."""
        def is_unlocked():
            with self.file.open() as file, contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True

        wait_until(is_unlocked, "the last process to end")
