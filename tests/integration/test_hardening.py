"""The programs of a release are built with each of the toolchain's defences."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from harness.monitor import BUILD

pytestmark = pytest.mark.host

# Each sign is in what readelf prints of the program.
SIGNS = {
    "position independence": r"Type: +DYN(?s:.*)FLAGS_1.* PIE",
    "full RELRO": r"GNU_RELRO(?s:.*)\(FLAGS\).*BIND_NOW",
    "non-executable stack": r"GNU_STACK.* RW +0x",
}
# The C library has these two itself, so in a static program its symbols prove nothing. They are
# looked for in the debugging records, which only our own sources have.
PROTECTOR = "-fstack-protector-strong"
FORTIFY = "-D_FORTIFY_SOURCE=3"
# A guest with no C library, and what writes the system call filters during the build.
NOT_RELEASED = r"tests/bare/|jailer/seccomp/"


def readelf(program, *options):
    return subprocess.check_output(["readelf", "-W", *options, program], text=True)


def introspect(what):
    return json.loads((BUILD / f"meson-info/intro-{what}.json").read_text())


def lacks(program):
    headers = readelf(program, "-hld")
    missing = {name for name, sign in SIGNS.items() if not re.search(sign, headers)}
    if re.search(r"LOAD.* RWE |TEXTREL", headers):
        missing.add("read-only code")

    units = readelf(program, "--debug-dump=info", "--dwarf-depth=1")
    producers = re.findall(r"DW_AT_producer.*(GNU C\d.*)", units)
    if not producers or not all(PROTECTOR in p and "-fno-stack-protector" not in p
                                for p in producers):
        missing.add("stack protector")
    # A call from our own sources leaves the checking function's name in their debugging records.
    if not re.search(r"\] +__(builtin___)?\w+_chk$", readelf(program, "-p", ".debug_str"), re.M):
        missing.add("fortify")
    return missing


def is_program(path):
    return path.is_file() and path.name != "vmlinux" and path.read_bytes().startswith(b"\x7fELF")


def with_records(program):
    """One that is installed stripped has a twin, with the same build id."""
    twin = program.with_name(program.name + "-unstripped")
    if not twin.exists():
        return program
    assert len({re.search(r"Build ID: \w+", readelf(it, "-n"))[0] for it in (program, twin)}) == 1
    return twin


def test_every_installed_program_has_every_defence():
    programs = filter(is_program, map(Path, introspect("installed")))
    found = {program.name: lacks(with_records(program)) for program in programs}
    assert found == dict.fromkeys(["hutch", "hutch-vmm", "hutch-jailer", "hutch-gateway",
                                   "hutch-import", "hutch-init", "hutch-lab", "lab-init"], set())


def test_every_source_is_fortified():
    for unit in json.loads((BUILD / "compile_commands.json").read_text()):
        flags = re.findall(r"-[DU]_FORTIFY_SOURCE\S*", unit["command"])
        is_fortified = flags[-1:] == [FORTIFY] and " -O2 " in unit["command"]
        assert is_fortified or re.search(NOT_RELEASED, unit["file"]), unit["file"]


@pytest.mark.parametrize("flags, defence", [
    ([], None),
    (["-no-pie"], "position independence"),
    (["-Wl,-z,lazy"], "full RELRO"),
    (["-Wl,-z,norelro"], "full RELRO"),
    (["-Wl,-z,execstack"], "non-executable stack"),
    (['-DEXTRA=asm(".pushsection .wx,\\"awx\\"; .byte 0; .popsection");'], "read-only code"),
    (["-fno-stack-protector"], "stack protector"),
    (["-U_FORTIFY_SOURCE"], "fortify"),
    (["-U_FORTIFY_SOURCE", "-fno-stack-protector", "-static-pie"], "fortify,stack protector"),
])
def test_program_without_a_defence_is_found_out(tmp_path, flags, defence):
    source = """#include <stdio.h>
        #ifdef EXTRA
        EXTRA
        #endif
        int main(int count, char **v) { return printf("%d", count); }"""
    subprocess.run(["cc", "-xc", "-", "-o", tmp_path / "program", "-g", "-O2", "-fPIE", PROTECTOR,
                    FORTIFY, "-Wl,-z,relro,-z,now", *flags], input=source, text=True, check=True)
    assert lacks(tmp_path / "program") == set(defence.split(",") if defence else [])
