"""
Takes over a thread of a process that the test has started, and has it make system calls as a flaw
in it would: with that thread's own filters, ids, namespaces and descriptors. It is for x86_64.
"""

import contextlib
import ctypes
import os
import signal
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
libseccomp = ctypes.CDLL("libseccomp.so.2")

GETREGS, SETREGS, DETACH, SYSCALL, SEIZE, INTERRUPT = 12, 13, 17, 24, 0x4206, 0x4207
O_TRACESYSGOOD, WAIT_ALL = 1, 0x40000000
AT_A_CALL = signal.SIGTRAP | 0x80

# In struct user_regs_struct.
Registers = ctypes.c_long * 27
RESULT, NUMBER, INSTRUCTION, STACK = 10, 15, 16, 19
ARGUMENTS = [14, 13, 12, 7, 9, 8]
CALL_INSTRUCTION_SIZE = 2
# Where strings go: below the stack pointer and its red zone.
SCRATCH_SIZE = 1024


class Trapped(Exception):
    """The filter raised SIGSYS, which would have ended the process."""


class Intruder:
    """Between calls, the thread waits at the entry to one of its own, which it makes afterwards."""

    def __init__(self, thread):
        self.thread = thread
        self.proc = Path(f"/proc/{thread}")
        self.own = Registers()

    def __enter__(self):
        self.ptrace(SEIZE, O_TRACESYSGOOD)
        self.ptrace(INTERRUPT)
        os.waitpid(self.thread, WAIT_ALL)
        assert self.advance() == AT_A_CALL
        self.ptrace(GETREGS, ctypes.addressof(self.own))
        self.memory = os.open(self.proc / "mem", os.O_WRONLY)
        return self

    def __exit__(self, *exception):
        os.close(self.memory)
        self.ptrace(DETACH)

    def ptrace(self, request, data=0):
        if libc.ptrace(request, self.thread, None, ctypes.c_void_p(data)) < 0:
            raise OSError(ctypes.get_errno(), f"ptrace({request:#x})")

    def advance(self):
        """To the next stop, whose signal is never delivered."""
        self.ptrace(SYSCALL)
        status = os.waitpid(self.thread, WAIT_ALL)[1]
        assert os.WIFSTOPPED(status)
        return status >> 8

    def call(self, name, *arguments):
        """An argument is a number, a path or bytes. Returns the result, or a negative errno."""
        registers = Registers(*self.own)
        registers[NUMBER] = libseccomp.seccomp_syscall_resolve_name(name.encode())
        address = self.own[STACK] - SCRATCH_SIZE
        for index, argument in zip(ARGUMENTS, [*arguments, *[0] * 6]):
            registers[index] = argument if isinstance(argument, int) else address
            if not isinstance(argument, int):
                address += os.pwrite(self.memory, os.fsencode(argument) + b"\0", address)
        self.ptrace(SETREGS, ctypes.addressof(registers))
        assert self.advance() == AT_A_CALL
        self.ptrace(GETREGS, ctypes.addressof(registers))

        again = Registers(*self.own)
        again[RESULT] = again[NUMBER]
        again[INSTRUCTION] -= CALL_INSTRUCTION_SIZE
        self.ptrace(SETREGS, ctypes.addressof(again))
        if (stop := self.advance()) == signal.SIGSYS:
            assert self.advance() == AT_A_CALL
            raise Trapped(name)
        assert stop == AT_A_CALL
        return registers[RESULT]

    def succeeds(self, name, *arguments):
        with contextlib.suppress(Trapped):
            return self.call(name, *arguments) >= 0
        return False

    @contextlib.contextmanager
    def descriptor(self, name, *arguments):
        """What a call opens, or a negative errno."""
        fd = self.call(name, *arguments)
        try:
            yield fd
        finally:
            if fd >= 0:
                self.call("close", fd)

    def directories(self):
        """The descriptors that it has of any."""
        return [int(fd.name) for fd in (self.proc / "fd").iterdir() if fd.is_dir()]
