"""Each fuzz target, on its seeds and on mutants of them that are the same every time."""

import subprocess

import pytest

from fuzz.targets import CHECKOUT, TARGETS, build

pytestmark = pytest.mark.host

BUILD = CHECKOUT / "build-asan"
MUTANTS = 1000


@pytest.fixture(scope="module")
def programs():
    assert build(BUILD, TARGETS)
    return BUILD / "tests/fuzz"


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_their_mutants_find_no_fault(name, programs, tmp_path):
    seeds = TARGETS[name].write_seeds(tmp_path / "seeds")
    done = subprocess.run([programs / f"fuzz_{name}", str(MUTANTS), *seeds], cwd=tmp_path,
                          stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          errors="replace")
    assert done.returncode == 0, f"on {tmp_path}/last-input:\n{done.stderr[-8000:]}"
    assert done.stdout.endswith(f"{len(seeds) + MUTANTS} inputs\n")
