"""A build that is nearly all the starting of processes, with and without their audit."""

from pathlib import Path

from bench.process import BenchError, milliseconds
from bench.sandboxes import hutch, sandbox

UNITS = 100
# By their paths, or busybox's shell would run these without an execve().
STEPS = ("/bin/sed s/1/$unit/g source", "/usr/bin/sort", "/bin/gzip", "/usr/bin/tee $unit.o")
PROCESSES = UNITS * len(STEPS)


def build(name: str, units: int) -> None:
    hutch("exec", "-w", "/tmp", name, "--", "sh", "-ec", f"""seq 200 >source
        for unit in $(seq {units}); do {" | ".join(STEPS)} >/dev/null; done""")


def build_time(is_audited: bool, directory: Path) -> float:
    with sandbox(*(() if is_audited else ("--no-process-audit",))) as name:
        build(name, 1)
        elapsed_ms = milliseconds(lambda: build(name, UNITS))
        recorded = hutch("audit", "--json", name).count('"argv":["/bin/gzip"]')
    if recorded != (1 + UNITS if is_audited else 0):
        raise BenchError(f"the audit log has {recorded} of {1 + UNITS} runs of gzip")
    return elapsed_ms
