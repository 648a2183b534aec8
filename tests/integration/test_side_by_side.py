"""hutch answers as Firecracker does, but for the known differences. This needs no Firecracker."""

import pytest

from harness.jail import NEEDS_PRIVILEGE
from harness.monitor import VMM

pytestmark = [pytest.mark.kvm, pytest.mark.x86_64, *NEEDS_PRIVILEGE]


@pytest.mark.parametrize("module", ["fixed", "process", "differences", "generated"])
def test_sequences_have_the_expected_outcomes(module):
    # Making the sequences would slow every collection down.
    from side_by_side import expectations, stage

    outcomes = stage.perform_all(VMM, getattr(expectations, module).SEQUENCES)
    surprises = expectations.surprises("hutch", outcomes)
    assert outcomes and not surprises, "\n".join(surprises)
