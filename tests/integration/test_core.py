"""Runs the exhaustive check of tests/exhaustive, and shows that it can fail."""

import json
import os
import re
import subprocess

import pytest

from harness.monitor import CHECKOUT

pytestmark = pytest.mark.host

PROGRAMS = CHECKOUT / "build-asan/tests/exhaustive"
SOURCES = ["base/guest_mem.c", "base/iov.c", "devices/virtq.c"]
COMPLAINT = re.compile(r"differs from the model|ERROR: AddressSanitizer|runtime error")


@pytest.fixture(scope="module", autouse=True)
def built():
    targets = [f"tests/exhaustive/check{kind}" for kind in ("", "-fetches", "-mutant")]
    subprocess.run([CHECKOUT / "tools/build", "build-asan", *targets], check=True)


@pytest.fixture(scope="module")
def mutants(built):
    return [json.loads(line) for line in (PROGRAMS / "mutants.jsonl").read_text().splitlines()]


def check(program, *arguments, **variables):
    return subprocess.run([PROGRAMS / program, *arguments], capture_output=True, text=True,
                          env=os.environ | variables)


@pytest.mark.parametrize("source", SOURCES)
def test_core_agrees_with_its_model_on_every_small_input(source):
    result = check("check", source)
    assert result.returncode == 0, result.stderr
    counts = re.findall(r"(\d+) cases", result.stdout)
    assert counts and "0" not in counts


def test_walker_fetches_each_byte_of_a_chain_exactly_once():
    result = check("check-fetches", "devices/virtq.c")
    assert result.returncode == 0 and "fetches are counted" in result.stdout, result.stderr


def test_mutants_are_made_of_every_condition_and_agree_with_the_model_until_one_is_chosen(mutants):
    for source in SOURCES:
        code = re.sub(r"/\*.*?\*/", "", (CHECKOUT / source).read_text(), flags=re.DOTALL)
        conditions = re.findall(r"\bif \(|\bwhile \(|\bfor \((?!;)|&&|\|\|| \? ", code)
        forced = [m for m in mutants if m["file"] == source and m["change"] == "always true"]
        assert len(forced) >= len(conditions) > 0
    result = check("check-mutant")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("source", ["base/checked.h", *SOURCES])
def test_check_fails_when_any_one_test_is_removed_or_off_by_one(mutants, source):
    def is_caught(number):
        part = [source] if source in SOURCES else []
        result = check("check-mutant", *part, MUTANT=str(number), ASAN_OPTIONS="symbolize=0")
        return result.returncode != 0 and COMPLAINT.search(result.stderr)

    numbers = [number for number, mutant in enumerate(mutants) if mutant["file"] == source]
    assert numbers
    assert [mutants[number] for number in numbers if not is_caught(number)] == []
