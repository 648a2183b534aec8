"""
Puts hutch-vmm, and the Firecracker 1.16.1 that $FIRECRACKER names, through every sequence, and
prints each outcome that is not as expected.
"""

import argparse
import os
import platform
import shutil
import sys

from harness.monitor import VMM
from side_by_side import differences, generated
from side_by_side.expectations import SEQUENCES, first_surprise, surprises, write_record
from side_by_side.stage import perform_all


def main():
    parser = argparse.ArgumentParser(prog="./dev compare", description=__doc__)
    parser.add_argument("--record", action="store_true",
                        help="keep the outcomes of the generated sequences, if both monitors agree")
    arguments = parser.parse_args()
    if not (peer := shutil.which(os.environ.get("FIRECRACKER", ""))):
        parser.error("set FIRECRACKER to the path of a firecracker program")
    if platform.machine() != "x86_64" or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        parser.error("this needs an x86_64 host, and access to /dev/kvm")

    ours, theirs = (perform_all(os.path.abspath(path), SEQUENCES) for path in (VMM, peer))
    problems = [f"hutch, beside Firecracker: {text}" for name in generated.SEQUENCES
                if (text := first_surprise(name, theirs[name], ours[name], ours[name]))]
    if not problems:
        if arguments.record:
            write_record(theirs)
        problems += [f"hutch: {text}" for text in surprises("hutch", ours)]
        problems += [f"Firecracker: {text}" for text in surprises("firecracker", theirs)]

    print(*problems, sep="\n", end="\n" * bool(problems))
    print(f"{len(SEQUENCES)} sequences of {sum(map(len, SEQUENCES.values()))} steps in all, "
          f"{len(differences.SEQUENCES)} of them of known differences: {len(problems)} problems")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
