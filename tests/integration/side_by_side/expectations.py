"""Holds outcomes to what is written in the sequences, or was recorded for the generated ones."""

import json
import zlib
from pathlib import Path

from side_by_side import differences, fixed, generated, process

# Unlike |, this refuses a name that is used twice.
WRITTEN = dict(**fixed.SEQUENCES, **process.SEQUENCES, **differences.SEQUENCES)
SEQUENCES = WRITTEN | generated.SEQUENCES

RECORD = Path(__file__).with_name("generated.txt")
RECORD_HEADER = """\
# The outcome of each step of each sequence in generated.py: a status, - for a step that is no
# request, or a checksum of the body. `./dev compare --record` writes this if both monitors agree.
"""


def word_for(outcome):
    if outcome is None or isinstance(outcome, str):
        return outcome or "-"
    return f"#{zlib.crc32(json.dumps(outcome, sort_keys=True).encode()) & 0xffff:04x}"


def write_record(outcomes):
    lines = (" ".join([name, *map(word_for, outcomes[name])]) for name in generated.SEQUENCES)
    RECORD.write_text(RECORD_HEADER + "".join(f"{line}\n" for line in lines))


def read_record():
    lines = RECORD.read_text().removeprefix(RECORD_HEADER).splitlines()
    return {name: words for name, *words in map(str.split, lines)}


def first_surprise(name, expected, actual, outcomes):
    """Later ones may only follow from it. JSON is compared as text, since True == 1 here."""
    steps = zip(SEQUENCES[name], expected, actual, outcomes, strict=True)
    for number, (step, wanted, given, outcome) in enumerate(steps, 1):
        if json.dumps(wanted, sort_keys=True) != json.dumps(given, sort_keys=True):
            return f"{name}, step {number}: {step.text}\n  gave {outcome}\n  not {wanted}"
    return None


def surprises(monitor, outcomes):
    """Where the outcomes of "hutch" or "firecracker" are not as expected."""
    record = read_record()

    def check(name, actual):
        if name in WRITTEN:
            expected = [getattr(step, f"of_{monitor}") for step in WRITTEN[name]]
            return first_surprise(name, expected, actual, actual)
        return first_surprise(name, record[name], map(word_for, actual), actual)

    return [text for name, actual in outcomes.items() if (text := check(name, actual))]
