"""
The BPF that the programs embed, run in an interpreter on every system call number and compared with
the tables that it was generated from. See jailer/seccomp/rule.h.
"""

import ctypes
import functools
import re
import struct
from dataclasses import dataclass

import pytest

from harness.monitor import BUILD

POLICIES = ["jail", "setup", "running", "io", "disk", "vcpu", "signals", "files", "gateway",
            "keeper", "layout", "importer"]
JAIL, SETUP, RUNNING, IO, DISK, VCPU, SIGNALS = range(7)
RUNS_UNDER = {SETUP: JAIL, RUNNING: SETUP, IO: SETUP, DISK: SETUP, VCPU: SETUP, SIGNALS: JAIL}

# The calls that each thread of a running monitor can make, and Firecracker's figure to stay below.
CALL_COUNTS = {VCPU: (14, 27), SIGNALS: (17, 31), IO: (29, 31), DISK: (28, 31), RUNNING: (48, 50)}

ALLOW, ERRNO, TRAP = 0x7FFF0000, 0x00050000, 0x00030000
LOAD, AND, JUMP, RETURN = 0x20, 0x54, 0x05, 0x06
COMPARISONS = {0x15: int.__eq__, 0x25: int.__gt__, 0x35: int.__ge__}
CALL_NUMBERS = range(600)

libseccomp = ctypes.CDLL("libseccomp.so.2")
libseccomp.seccomp_arch_native.restype = ctypes.c_uint32
NATIVE = libseccomp.seccomp_arch_native()


@dataclass
class Rule:
    number: int
    policies: int
    action: int
    conditions: list  # of (argument, mask, value)

    def matches(self, arguments):
        return all(arguments[index] & mask == value for index, mask, value in self.conditions)

    def samples(self):
        """Arguments that satisfy the rule, and those that differ from them in one bit."""
        exact = [0] * 6
        for index, _, value in self.conditions:
            exact[index] |= value
        yield tuple(exact)
        for index, _, _ in self.conditions:
            for bit in range(64):
                yield (*exact[:index], exact[index] ^ 1 << bit, *exact[index + 1:])


@functools.cache
def rules():
    found = []
    for path in (BUILD / "jailer").glob("*.rules"):
        for name, policies, error, *words in struct.iter_unpack("<32s2I9Q", path.read_bytes()):
            conditions = [condition for condition in zip(*[iter(words)] * 3) if condition[1]]
            found.append(Rule(libseccomp.seccomp_syscall_resolve_name(name), policies,
                              ERRNO | error if error else ALLOW, conditions))
    return found


@functools.cache
def program(policy):
    header = (BUILD / "jailer/seccomp_filters.h").read_text()
    body = header.partition(f"filter_{policy}[] = {{")[2].partition("};")[0]
    return [[int(word, 0) for word in op.split(",")] for op in re.findall(r"{(.*)}", body)]


def verdict(policy, number, arguments, architecture=NATIVE):
    data = struct.unpack("16I", struct.pack("2I7Q", number, architecture, 0, *arguments))
    position = accumulator = 0
    while True:
        code, if_true, if_false, operand = program(policy)[position]
        position += 1
        if code == RETURN:
            return operand
        if code == LOAD:
            accumulator = data[operand // 4]
        elif code == AND:
            accumulator &= operand
        elif code == JUMP:
            position += operand
        else:
            position += if_true if COMPARISONS[code](accumulator, operand) else if_false


def is_within(policy, outer):
    return policy == outer or policy in RUNS_UNDER and is_within(RUNS_UNDER[policy], outer)


@pytest.mark.parametrize("policy", range(len(POLICIES)), ids=POLICIES)
def test_filter_allows_its_own_rules_and_those_of_all_under_it_and_traps_the_rest(policy):
    members = sum(1 << inner for inner in range(len(POLICIES)) if is_within(inner, policy))
    assert any(rule.policies & 1 << policy for rule in rules())

    for number in CALL_NUMBERS:
        candidates = [rule for rule in rules() if rule.number == number]
        for arguments in {(0,) * 6}.union(*(rule.samples() for rule in candidates)):
            expected = next((rule.action for rule in candidates
                             if rule.policies & members and rule.matches(arguments)), TRAP)
            assert verdict(policy, number, arguments) == expected, (number, arguments)
        assert verdict(policy, number, (0,) * 6, architecture=NATIVE ^ 1) == TRAP


def can_allow(policy, number):
    """Follows both ways out of every test of an argument, so the tables play no part."""
    known = {0: number, 4: NATIVE}

    @functools.cache
    def leads_to_allow(position, accumulator):
        code, if_true, if_false, operand = program(policy)[position]
        position += 1
        if code == RETURN:
            return operand == ALLOW
        if code == LOAD:
            return leads_to_allow(position, known.get(operand))
        if code == AND:
            return leads_to_allow(position, accumulator and accumulator & operand)
        if code == JUMP:
            return leads_to_allow(position + operand, accumulator)
        outcomes = (0, 1) if accumulator is None else [COMPARISONS[code](accumulator, operand)]
        return any(leads_to_allow(position + (if_true if holds else if_false), accumulator)
                   for holds in outcomes)

    return leads_to_allow(0, 0)


@pytest.mark.smoke
@pytest.mark.parametrize("policy", CALL_COUNTS, ids=POLICIES.__getitem__)
def test_thread_can_make_fewer_calls_than_firecrackers(policy):
    count, firecrackers = CALL_COUNTS[policy]
    allowed = {number for number in CALL_NUMBERS if can_allow(policy, number)}
    # From version 2.39, glibc makes this call for some of those that were newfstatat.
    fstat = {libseccomp.seccomp_syscall_resolve_name(b"fstat")}
    assert len(allowed - fstat) == count and len(allowed | fstat) < firecrackers
